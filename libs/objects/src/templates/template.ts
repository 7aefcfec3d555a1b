import { getContainers, formatImage, parseImage } from '../image.js';
import { isCrd, type KubeObject, type ObjectIdentity, getGroupKind } from '../object.js';
import { isUnquotedToken, unmaskPlaceholders } from './mask.js';
import { mapStrings, type JsonPath, type StringMapper } from './map-strings.js';
import { matchSegments, getPlaceholders, parseSegments } from './syntax.js';

/** An object of a release, before it is bound to a cluster. */
export interface ObjectTemplate {
  /** Still contains its placeholders. */
  object: KubeObject;
  /** The containers whose image tag is the product's version. */
  versioned: string[];
  /** Whether `object` may contain a placeholder. */
  open: boolean;
  envsubst: boolean;
  /** Paths whose whole value is an unquoted placeholder, which may become a number or a boolean. */
  bare: ReadonlySet<string>;
  /** The values of the variables in `files` that select this object's variant. */
  choice?: Record<string, string>;
  /** The same object without the Product's patches, where they changed it. */
  unpatched?: ObjectTemplate;
  /** Path of the release's file that defines the object. */
  file?: string;
  /** Shared by all templates of one variant of the release. */
  summary?: ReleaseSummary;
}

/** Release-wide results of rendering. */
interface ReleaseSummary {
  /** By path, each file that the part reads. */
  files: ReadonlyMap<string, FileStatus>;
  /** IDs of the patch documents whose target matches an object. */
  matchedPatchIds?: ReadonlySet<string>;
}

interface FileStatus {
  /** The file defines no object. */
  isEmpty: boolean;
  /** Why the file is invalid, if it must contain manifests and contains something else. */
  error?: string;
}

/** Creates a template from an object that was parsed from masked text. */
export function createTemplate(masked: KubeObject, envsubst: boolean): ObjectTemplate {
  const bare = new Set<string>();
  const object = mapStrings(masked, (text, path, isKey) => {
    if (!isKey && isUnquotedToken(text)) bare.add(path.join('/'));
    return unmaskPlaceholders(text);
  });
  let open = false;
  mapTemplateStrings(object, (text) => {
    open ||= mayHoldPlaceholder(text, envsubst);
    return text;
  });
  return { object, versioned: [], open, envsubst, bare };
}

export function mayHoldPlaceholder(text: string, envsubst: boolean): boolean {
  return text.includes('{{') || (envsubst && /\$[${]/.test(text));
}

/** Skips CRD schemas, whose descriptions and patterns contain no placeholders or references. */
export function mapTemplateStrings(object: KubeObject, rewrite: StringMapper): KubeObject {
  const isSchema = (path: JsonPath): boolean => path.at(-1) === 'openAPIV3Schema';
  return mapStrings(object, rewrite, isCrd(object) ? isSchema : undefined);
}

/** Whether the name or namespace contains a placeholder, so that the template may match many live objects. */
export function hasTemplatedName({ object: { metadata }, open, envsubst }: ObjectTemplate): boolean {
  return (
    open &&
    getPlaceholders(parseSegments(`${metadata.namespace ?? ''}/${metadata.name}`, envsubst)).length > 0
  );
}

/** The placeholder values with which the template's name matches `live`, or undefined if it does not. */
export function extractNameValues(
  template: ObjectTemplate,
  live: ObjectIdentity,
): Map<string, string> | undefined {
  if (getGroupKind(template.object) !== getGroupKind(live)) return undefined;
  const [pattern = '', actual = ''] = [template.object, live].map(
    ({ metadata }) => `${metadata.namespace ?? ''}/${metadata.name}`,
  );
  const found = matchSegments(parseSegments(pattern, template.envsubst), actual);
  return found && new Map(found.map(([{ name }, value]) => [name, value]));
}

export function matchesTemplateName(template: ObjectTemplate, live: ObjectIdentity): boolean {
  return extractNameValues(template, live) !== undefined;
}

/** Sets the tag of the versioned containers, and drops the digest of a replaced tag. */
export function withVersionTag(template: ObjectTemplate, tag: string): ObjectTemplate {
  if (template.versioned.length === 0) return template;
  const object = structuredClone(template.object);
  for (const container of getContainers(object)) {
    if (!container.image || !template.versioned.includes(container.name)) continue;
    const image = parseImage(container.image);
    if (image.tag !== tag) container.image = formatImage({ repository: image.repository, tag });
  }
  const unpatched =
    template.unpatched && withVersionTag({ ...template.unpatched, versioned: template.versioned }, tag);
  return { ...template, object, unpatched };
}
