import { posix } from 'node:path';
import { ignoreStatus } from '#kube';
import { RefusalError } from '#model';
import {
  type Container,
  getContainers,
  matchesTemplateName,
  getLocalChanges,
  hasTemplatedName,
  isWorkload,
  getObjectKey,
  type KubeObject,
  mapStrings,
  matchesObject,
  parseImage,
  type ObjectTemplate,
} from '#objects';
import { compareVersions, isVersion } from '#versions';
import type { Hop, DriverContext } from '../types.js';
import type { ManifestCheckpoint } from '../change-set.js';
import { indexByKey, mapConcurrently } from '../collections.js';
import type { ReleaseLoader } from './releases.js';
import { readState, type ManifestState } from './state.js';

export interface ReleaseStore extends ReleaseLoader {
  digest(part: DriverContext['part'], version: string): Promise<string>;
  /** The digests that the release has had, newest first. */
  listDigests(product: string, part: DriverContext['part'], version: string): Promise<string[]>;
}

export interface BaseState extends ManifestState {
  /** Set where the first hop's base is under INSTALLED_KEY in `releases`, and not under its version. */
  installed?: { digest?: string };
  /** Set where the source's release is the first hop's base, and no recorded digest confirms it. */
  isBaseAssumed?: boolean;
}

export interface BaseCheckpoint extends ManifestCheckpoint {
  /** The content that the hop merges from, where it was inferred from objects that the hop then changes. */
  baseDigest?: string;
}

export const INSTALLED_KEY = 'installed';

const WORKLOAD_KINDS = ['Deployment', 'DaemonSet', 'StatefulSet'];

/** Reads the state, with the installed content as the first hop's merge base, or else a fallback base. */
export async function readBaseState(
  releases: ReleaseStore,
  driverContext: DriverContext,
  hops: Hop[],
  checkpoint?: BaseCheckpoint,
): Promise<BaseState> {
  const [hop] = hops;
  if (!hop?.from || !hop.base) return readState(releases, driverContext, hops, checkpoint);
  const { from, base, to } = hop;
  const { part, product } = driverContext;

  const readFrom = async (digest?: string): Promise<BaseState> => {
    const render: ReleaseLoader['render'] = (request) => {
      if (request.version !== INSTALLED_KEY) return releases.render(request);
      const isInstalled = digest !== undefined && request.part.name === part.name;
      return releases.render({
        ...request,
        ...(isInstalled ? { version: from, digest } : { version: base }),
      });
    };
    // With `from` equal to `to`, CRDs are read whole even if the releases agree on them.
    const first = { from: to, base: INSTALLED_KEY, to };
    return {
      ...(await readState({ render }, driverContext, [first, ...hops.slice(1)], checkpoint)),
      installed: { digest },
    };
  };
  const selectStored = async (digests: string[]): Promise<string[]> => {
    const stored = await mapConcurrently(digests, (digest) =>
      releases.render({ part, version: from, labels: driverContext.cluster.labels, digest }).then(
        () => [digest],
        (error: unknown) => (error instanceof RefusalError ? [] : Promise.reject(error)),
      ),
    );
    return stored.flat();
  };

  const isSameVersion = compareVersions(from, base) === 0;
  const sourceDigest = isSameVersion ? await releases.digest(part, base) : undefined;
  const recorded = hop.baseDigest ?? checkpoint?.baseDigest;
  const known = recorded ? [recorded] : await releases.listDigests(product.name, part, from);
  if (sourceDigest && known.every((digest) => digest === sourceDigest))
    return {
      ...(await readState(releases, driverContext, hops, checkpoint)),
      isBaseAssumed: !recorded && !checkpoint,
    };

  const candidates = await selectStored([
    ...new Set([...(sourceDigest && !recorded ? [sourceDigest] : []), ...known]),
  ]);
  const closest = selectClosest(await mapConcurrently(candidates, readFrom));
  return (
    closest ?? withFallbackBase(driverContext, await readFrom(), { from, base }, checkpoint !== undefined)
  );
}

/** The first of the states whose base differs least from the cluster. */
function selectClosest(states: BaseState[]): BaseState | undefined {
  if (states.length <= 1) return states[0];
  const liveKeys = new Set(states.flatMap(({ live }) => [...live.keys()]));
  const countDifferences = ({ releases, live }: BaseState): number => {
    const named = (releases.get(INSTALLED_KEY) ?? []).filter((template) => !hasTemplatedName(template));
    const objects = indexByKey(named.map(({ object }) => object));
    const counts = [...objects].map(([key, object]) => {
      const actual = live.get(key);
      return actual ? getLocalChanges(object, actual).length : 1;
    });
    return counts.reduce((sum, count) => sum + count, liveKeys.difference(objects).size);
  };
  const counts = states.map(countDifferences);
  return states[counts.indexOf(Math.min(...counts))];
}

async function withFallbackBase(
  driverContext: DriverContext,
  state: BaseState,
  { from, base }: { from: string; base: string },
  isResumed: boolean,
): Promise<BaseState> {
  const unlisted = await findUnlistedWorkloads(driverContext, state, from);
  const templates = (state.releases.get(INSTALLED_KEY) ?? []).map((template) =>
    withInstalledVersion(template, state.live.get(getObjectKey(template.object)), { from, base }),
  );
  return {
    ...state,
    releases: new Map([...state.releases, [INSTALLED_KEY, templates]]),
    live: new Map([...state.live, ...indexByKey(unlisted)]),
    fallbackBase: {
      installedVersion: from,
      version: base,
      isOlder: compareVersions(base, from) < 0,
      unlistedKeys: unlisted.map(getObjectKey),
      isResumed,
    },
  };
}

/** Replaces the fallback base's version in labels, flags and image tags with the installed version. */
function withInstalledVersion(
  template: ObjectTemplate,
  live: KubeObject | undefined,
  { from, base }: { from: string; base: string },
): ObjectTemplate {
  const [installed = '', fallbackVersion = ''] = [from, base].map(
    (version) => /\d+\.\d+\.\d+/.exec(version)?.[0],
  );
  if (!live || installed === fallbackVersion) return template;
  const isSchema = (path: readonly (string | number)[]): boolean => path.at(-1) === 'openAPIV3Schema';
  const liveTexts = new Set<string>();
  mapStrings(live, (text) => (liveTexts.add(text), text), isSchema);
  const pattern = new RegExp(`(?<![\\d.])${RegExp.escape(fallbackVersion)}(?!\\.?\\d)`, 'g');
  const replaceVersion = (text: string): string =>
    liveTexts.has(text) ? text : text.replace(pattern, installed);
  return { ...template, object: mapStrings(template.object, replaceVersion, isSchema) };
}

/** Other workloads that run one of the release's images at `version`. The installed release may have had them. */
async function findUnlistedWorkloads(
  { reader, part }: DriverContext,
  state: ManifestState,
  version: string,
): Promise<KubeObject[]> {
  const getPrefix = ({ image = '' }: Container): string => posix.dirname(parseImage(image).repository);
  const workloads = [...state.live.values()].filter(isWorkload);
  const prefixes = new Set(
    (state.releases.get(INSTALLED_KEY) ?? []).flatMap(({ object, versioned }) =>
      getContainers(state.live.get(getObjectKey(object)) ?? object)
        .filter(({ name }) => versioned.includes(name))
        .map(getPrefix),
    ),
  );
  const runsVersion = (container: Container): boolean => {
    const { tag = '' } = parseImage(container.image ?? '');
    return isVersion(tag) && compareVersions(tag, version) === 0 && prefixes.has(getPrefix(container));
  };
  if (prefixes.size === 0) return [];
  const queries = [...new Set(workloads.map(({ metadata }) => metadata.namespace))].flatMap((namespace) =>
    WORKLOAD_KINDS.map((kind) => ({ apiVersion: 'apps/v1', kind, namespace })),
  );
  const lists = await mapConcurrently(queries, (query) => reader.listAll(query).catch(ignoreStatus(403)));
  const siblings = [...state.siblings.values()].flatMap(({ earlier, later }) => [...earlier, ...later]);
  return lists
    .flatMap((list) => list ?? [])
    .filter(
      (workload) => !state.live.has(getObjectKey(workload)) && !workload.metadata.ownerReferences?.length,
    )
    .filter((workload) => getContainers(workload).some(runsVersion))
    .filter((workload) => !part.ignore?.some((pattern) => matchesObject(pattern, workload)))
    .filter((workload) => !siblings.some((template) => matchesTemplateName(template, workload)));
}
