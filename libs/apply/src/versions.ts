import type { Part } from '#model';
import {
  getContainers,
  getDisplayName,
  isInventory,
  type KubeObject,
  parseImage,
  type ObjectTemplate,
} from '#objects';
import { compareVersions, isVersion } from '#versions';

export interface VersionMarker {
  /** Absent if the marker's value is not a version. */
  version?: string;
  /** Describes the marker's location and value. */
  source: string;
}

export function hasVersionMarker(part: Part, { object, versioned }: ObjectTemplate): boolean {
  if (isInventory(object)) return true;
  if (typeof part.version !== 'object') return versioned.length > 0;
  return object.metadata.annotations?.[part.version.annotation] !== undefined;
}

/** The object's version markers. `versioned` names the containers whose image tag is the product's version. */
export function getVersionMarkers(part: Part, object: KubeObject, versioned: string[]): VersionMarker[] {
  const createMarker = (text: string | undefined, source: string): VersionMarker => ({
    version: text && isVersion(text) ? text : undefined,
    source: `${getDisplayName(object)} ${source}`,
  });
  if (isInventory(object))
    return [createMarker(String(object.version), `has the version ${String(object.version)}`)];
  if (typeof part.version === 'object') {
    const { annotation } = part.version;
    const text = object.metadata.annotations?.[annotation];
    return text === undefined ? [] : [createMarker(text, `has the annotation ${annotation}: ${text}`)];
  }
  return getContainers(object)
    .filter(({ name }) => versioned.includes(name))
    .map(({ image = '' }) => createMarker(parseImage(image).tag, `runs ${image}`));
}

/** The distinct versions, oldest first. */
export function listMarkerVersions(markers: VersionMarker[]): string[] {
  return [...new Set(markers.flatMap(({ version }) => version ?? []))].sort(compareVersions);
}
