import type { Part } from '#model';
import { getDisplayName, isInventory, type KubeObject, type ObjectTemplate } from '#objects';
import { compareVersions, isVersion } from '#versions';
import {
  describeVersionChange,
  findVersionField,
  getVersionFields,
  hasForeignManager,
  type VersionField,
} from './reverts.js';

export interface MarkerTarget {
  part: Part;
  /** The version that the part must be at. */
  version: string;
  /** The release of the template. It differs from `version` if no object of that release was found. */
  release: string;
  /** When the hop or the soak began (epoch). */
  sinceMs: number;
}

/** Describes a version marker of `live` that is older than the target's, or that someone has replaced since. */
export function findMarkerRevert(
  template: ObjectTemplate,
  live: KubeObject,
  { part, version, release, sinceMs }: MarkerTarget,
): string | undefined {
  for (const shipped of getVersionFields(template.object).filter((field) =>
    isMarker(part, template, field),
  )) {
    // A release may mark its objects with an earlier patch.
    const isOwnMarker = release === version && isVersion(shipped.value);
    const expected = { ...shipped, value: isOwnMarker ? shipped.value : version };
    const actual = findVersionField(live, expected);
    if (!actual) continue;
    const order = isVersion(actual.value) ? compareVersions(actual.value, expected.value) : undefined;
    if (order === 0) continue;
    // A hop leaves alone an object that is already ahead, and a webhook may replace a tag with a digest.
    if ((order ?? 0) < 0 || hasForeignManager(live, actual, sinceMs))
      return `${getDisplayName(live)}: ${describeVersionChange(live, expected)}`;
  }
  return undefined;
}

function isMarker(part: Part, { object, versioned }: ObjectTemplate, field: VersionField): boolean {
  if (isInventory(object)) return field.label === 'version';
  if (typeof part.version === 'object') return field.annotation === part.version.annotation;
  return field.container !== undefined && versioned.includes(field.container);
}
