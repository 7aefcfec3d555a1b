import { getContainers, parseImage } from '../image.js';
import { getObjectKey, type KubeObject } from '../object.js';
import { type ObjectTemplate, withVersionTag } from './template.js';

/**
 * A `latest` tag is replaced with the name of the release's directory, which may be `1.2.3` for images tagged
 * `v1.2.3`, or the reverse. If all live tags differ from the base in that prefix, new tags get the live prefix.
 */
export function createTagNormalizer(
  base: ObjectTemplate[],
  live: ReadonlyMap<string, KubeObject>,
): (template: ObjectTemplate) => ObjectTemplate {
  const pairs = base.flatMap(({ object, versioned }) => {
    const counterpart = versioned.length > 0 && live.get(getObjectKey(object));
    const [released, running] = counterpart
      ? [object, counterpart].map((item) => findVersionTag(item, versioned))
      : [];
    return released && running ? [[getTagPrefix(released), getTagPrefix(running)]] : [];
  });
  const [from, to = ''] = pairs[0] ?? [];
  const differs =
    pairs.length > 0 && from !== to && pairs.every((pair) => pair[0] === from && pair[1] === to);
  return (template) => {
    const tag = differs ? findVersionTag(template.object, template.versioned) : undefined;
    return tag && getTagPrefix(tag) === from
      ? withVersionTag(template, to + tag.replace(/^v/, ''))
      : template;
  };
}

function findVersionTag(object: KubeObject, versioned: string[]): string | undefined {
  const { image = '' } = getContainers(object).find(({ name }) => versioned.includes(name)) ?? {};
  const { tag } = parseImage(image);
  return tag && /^v?\d+\.\d/.test(tag) ? tag : undefined;
}

function getTagPrefix(tag: string): string {
  return tag.startsWith('v') ? 'v' : '';
}
