import { isDeepStrictEqual } from 'node:util';
import type { Part, Patch } from '#model';
import {
  withClusterctlInventory,
  freezeDeep,
  getObjectKey,
  type KubeObject,
  matchesObject,
  type ObjectTemplate,
  createTemplate,
  withVersionTag,
} from '#objects';
import { findVersionedImages } from './images.js';
import { applyPatches, findMatchedPatchIds } from './patches.js';
import type { ParsedManifests } from './parse-manifests.js';

/** Applies the part's `patches`, `ignore` and `images` to its objects. */
export async function renderVariant(
  { choice, objects: published, paths, files }: ParsedManifests,
  part: Part,
  version: string,
  patches: Patch[],
): Promise<ObjectTemplate[]> {
  const objects = part.provider ? withClusterctlInventory(published, part.provider, version) : published;
  const envsubst = part.substitute === 'envsubst';
  const originalsByKey = new Map(objects.map((object) => [getObjectKey(object), object]));
  const patched = patches.length > 0 ? await applyPatches(objects, patches, envsubst) : objects;
  const order = new Map([...originalsByKey.keys()].map((key, index) => [key, index]));
  const getIndex = (object: KubeObject): number => order.get(getObjectKey(object)) ?? order.size;
  const pathsByKey = new Map(published.map((object, index) => [getObjectKey(object), paths[index]]));
  // A patch may target what an earlier one renamed or labeled.
  const summary = {
    files,
    matchedPatchIds: findMatchedPatchIds([...objects, ...patched], patches, envsubst),
  };

  return patched
    .toSorted((a, b) => getIndex(a) - getIndex(b))
    .flatMap((masked) => {
      const original = originalsByKey.get(getObjectKey(masked)) ?? masked;
      const changed = !isDeepStrictEqual(original, masked);
      const unpatched = createTemplate(original, envsubst);
      if (isIgnored(unpatched.object, part)) return [];
      const { containers, tag } = findVersionedImages(unpatched.object, version, part.images);
      const template = changed ? { ...createTemplate(masked, envsubst), unpatched } : unpatched;
      const file = pathsByKey.get(getObjectKey(masked));
      const tagged = withVersionTag({ ...template, versioned: containers, choice, file, summary }, tag);
      // All clusters share these objects, so a mutation must throw.
      freezeDeep(tagged.object);
      return [tagged];
    });
}

function isIgnored({ kind, metadata }: KubeObject, { ignore = [], namespace }: Part): boolean {
  const identity = { kind, metadata: { name: metadata.name, namespace: metadata.namespace ?? namespace } };
  return ignore.some((pattern) => matchesObject(pattern, identity));
}
