import pMap from 'p-map';
import { getObjectKey, type KubeObject, type ObjectIdentity } from '#objects';

/** Maximum concurrent requests to one cluster. */
const CONCURRENCY = 16;

/** Waits for all running calls before it rethrows, so that no write is in flight when a rollback starts. */
export async function mapConcurrently<T, U>(items: Iterable<T>, call: (item: T) => Promise<U>): Promise<U[]> {
  const errors: unknown[] = [];
  const results = await pMap(
    items,
    async (item) => (errors.length > 0 ? undefined : call(item).catch((error) => void errors.push(error))),
    { concurrency: CONCURRENCY },
  );
  if (errors.length > 0) throw errors[0];
  return results as U[];
}

/** Objects by `getObjectKey`. */
export type ObjectMap = ReadonlyMap<string, KubeObject>;

export function indexByKey<T extends ObjectIdentity>(objects: Iterable<T>): Map<string, T> {
  return new Map([...objects].map((object) => [getObjectKey(object), object]));
}

/** The objects of `live` that `release` has. */
export function selectLiveObjects(release: ObjectMap, live: ObjectMap): KubeObject[] {
  return [...release.keys()].flatMap((key) => live.get(key) ?? []);
}
