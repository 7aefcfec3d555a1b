import { RESOURCE_KINDS, type ResourceKind } from '#client';

/** Accepts `AutoUpgrade`, `autoupgrades` and `auto-upgrade`. */
export function findKind(name: string): ResourceKind | undefined {
  const singular = name.toLowerCase().replaceAll(/-|s$/g, '');
  return RESOURCE_KINDS.find((kind) => kind.toLowerCase() === singular);
}
