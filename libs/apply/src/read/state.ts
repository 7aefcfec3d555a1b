import { ignoreStatus, type KubeReader } from '#kube';
import { groupBy, indexBy } from '#model';
import {
  isCrd,
  isSameJsonCached,
  getObjectKey,
  type KubeObject,
  type ObjectTemplate,
  createTemplate,
  getValueAt,
} from '#objects';
import type { Hop, DriverContext } from '../types.js';
import type { ManifestCheckpoint } from '../change-set.js';
import { mapConcurrently } from '../collections.js';
import { findDaemonSetsHealthyOnReadyNodes } from '../health/tolerated.js';
import { buildNamespace, getTypeKey } from '../kinds.js';
import type { FallbackBase } from '../fallback-base.js';
import { fetchLive } from './fetch.js';
import { findNamespaceMapping } from './namespace-mapping.js';
import { fetchConsumers, fetchWorkloadPolicies } from './related.js';
import { loadRelease, type NamespaceMapping, type ReleaseLoader } from './releases.js';

/** The other parts on the cluster, in one release. */
interface SiblingTemplates {
  earlier: ObjectTemplate[];
  later: ObjectTemplate[];
}

export interface ManifestState {
  releases: ReadonlyMap<string, ObjectTemplate[]>;
  siblings: ReadonlyMap<string, SiblingTemplates>;
  moves: NamespaceMapping;
  live: ReadonlyMap<string, KubeObject>;
  /** Keys of CRDs that no hop changes. Only their metadata was read. */
  settledCrds: ReadonlySet<string>;
  /** Those of the releases' `apiVersion/kind` that the cluster serves. */
  served: ReadonlySet<string>;
  /** Keys of workloads whose `replicas` a controller sets. */
  autoscaled: ReadonlySet<string>;
  /** Autoscalers and disruption budgets outside the release, in namespaces where the path drops a workload. */
  workloadPolicies: KubeObject[];
  /** Keys of DaemonSets whose status is unhealthy only because of nodes that are not Ready. */
  healthyDaemonSetKeys?: ReadonlySet<string>;
  /** Set where the base is not the installed release's own content. */
  fallbackBase?: FallbackBase;
}

export async function readState(
  releases: ReleaseLoader,
  driverContext: DriverContext,
  hops: Hop[],
  checkpoint?: ManifestCheckpoint,
): Promise<ManifestState> {
  const { reader } = driverContext;
  const versions = [...new Set(hops.flatMap(({ base, to }) => (base ? [base, to] : [to])))];
  const readWithMapping = async (
    namespaceMapping: NamespaceMapping,
  ): Promise<Pick<ManifestState, 'releases' | 'moves' | 'live' | 'settledCrds'>> => {
    const loaded = await Promise.all(
      versions.map((version) => loadRelease(releases, driverContext, version, namespaceMapping)),
    );
    const isUpgrade = hops.every(({ from, to }) => from !== undefined && from !== to);
    const settledCrds = isUpgrade ? findUnchangedCrds(loaded) : new Set<string>();
    const selected = [...loaded.flat(), ...(hops[0]?.from ? [] : buildNamespaceTemplates(loaded.flat()))];
    const live = await fetchLive(reader, selected, ({ object }) => !settledCrds.has(getObjectKey(object)));
    return {
      releases: new Map(versions.map((version, index) => [version, loaded[index] ?? []])),
      moves: namespaceMapping,
      live,
      settledCrds,
    };
  };

  let state = await readWithMapping(checkpoint?.moves ?? {});
  const [{ base } = { base: undefined }] = hops;
  if (!checkpoint && base) {
    const namespaceMapping = await findNamespaceMapping(releases, driverContext, base, state.live);
    if (Object.keys(namespaceMapping).length > 0) state = await readWithMapping(namespaceMapping);
  }
  const templates = [...state.releases.values()].flat();
  const [served, autoscaled, workloadPolicies, siblings] = await Promise.all([
    fetchServedTypes(reader, [
      ...templates.map(({ object }) => object),
      ...state.live.values(),
      buildNamespace(''),
    ]),
    findAutoscaled(reader, templates, state.live),
    fetchWorkloadPolicies(reader, [...state.releases.values()], state.live),
    Promise.all(
      versions.map(
        async (version) =>
          [version, await loadSiblings(releases, driverContext, version, state.moves)] as const,
      ),
    ),
  ]);
  const others = siblings.flatMap(([, { earlier, later }]) => [...earlier, ...later]);
  const consumers = await fetchConsumers(reader, templates, others);
  return {
    ...state,
    live: new Map([...consumers, ...state.live]),
    served: new Set([...served, ...consumers.values().map(getTypeKey)]),
    autoscaled: new Set([...autoscaled, ...workloadPolicies.flatMap(getScaleTargetKeys)]),
    workloadPolicies,
    healthyDaemonSetKeys: await findDaemonSetsHealthyOnReadyNodes(reader, [...state.live.values()]),
    siblings: new Map(siblings),
  };
}

/** An install creates the namespaces that its release refers to and does not define. */
function buildNamespaceTemplates(templates: ObjectTemplate[]): ObjectTemplate[] {
  const names = new Set(templates.flatMap(({ object }) => object.metadata.namespace ?? []));
  return [...names]
    .filter((name) => !name.includes('{'))
    .map((name) => createTemplate(buildNamespace(name), false));
}

function findUnchangedCrds(releases: ObjectTemplate[][]): Set<string> {
  const crds = releases.flat().filter(({ object }) => isCrd(object));
  const unchanged = [...indexBy(crds, ({ object }) => getObjectKey(object))].filter(
    ([, [first, ...rest]]) =>
      rest.length === releases.length - 1 &&
      [first, ...rest].every(({ open, choice, unpatched }) => !open && !choice && !unpatched) &&
      rest.every(({ object }) => isSameJsonCached(first.object, object)),
  );
  return new Set(unchanged.map(([key]) => key));
}

async function fetchServedTypes(reader: KubeReader, objects: KubeObject[]): Promise<Set<string>> {
  const types = indexBy(objects, getTypeKey);
  const served = await mapConcurrently(types, async ([type, [object]]) =>
    (await reader.resource(object)) ? [type] : [],
  );
  return new Set(served.flat());
}

/** Autoscalers are listed only in namespaces where a release, patch or variable may change `replicas`. */
async function findAutoscaled(
  reader: KubeReader,
  templates: ObjectTemplate[],
  live: ReadonlyMap<string, KubeObject>,
): Promise<Set<string>> {
  const getReplicas = ({ object }: ObjectTemplate): unknown => getValueAt(object, 'spec', 'replicas');
  const changing = groupBy(templates, ({ object }) => getObjectKey(object)).filter(
    (group) =>
      group.some((template) => getReplicas(template) !== undefined) &&
      group.some(
        (template) =>
          template.unpatched ||
          typeof getReplicas(template) === 'string' ||
          getReplicas(template) !== getReplicas(group[0]),
      ),
  );
  const namespaces = new Set(changing.map(([{ object }]) => object.metadata.namespace));
  const autoscalers = await mapConcurrently(namespaces, async (namespace) => {
    const query = { apiVersion: 'autoscaling/v1', kind: 'HorizontalPodAutoscaler', namespace };
    const scope = namespace?.includes('{') ? { namespace: undefined } : {};
    return (await reader.listAll({ ...query, ...scope }).catch(ignoreStatus(403))) ?? [];
  });
  const scaledByController = [...live.values()].filter(({ metadata }) =>
    metadata.managedFields?.some(
      ({ manager, subresource }) =>
        subresource === 'scale' && /controller|operator|autoscaler/.test(manager ?? ''),
    ),
  );
  return new Set([
    ...autoscalers.flat().flatMap(getScaleTargetKeys),
    ...scaledByController.map(getObjectKey),
  ]);
}

export function getScaleTargetKeys(autoscaler: KubeObject): string[] {
  return getTargetKeys(autoscaler, 'scaleTargetRef');
}

/** The key of the workload that `spec[field]` names, if there is one. */
export function getTargetKeys(autoscaler: KubeObject, field: string): string[] {
  const target = getValueAt(autoscaler, 'spec', field) as Record<string, string> | undefined;
  if (!target?.name) return [];
  const { apiVersion = 'apps/v1', kind = 'Deployment', name } = target;
  return [getObjectKey({ apiVersion, kind, metadata: { name, namespace: autoscaler.metadata.namespace } })];
}

async function loadSiblings(
  releases: ReleaseLoader,
  driverContext: DriverContext,
  version: string,
  namespaceMapping: NamespaceMapping,
): Promise<SiblingTemplates> {
  const partIndex = driverContext.siblings.findIndex(({ name }) => name === driverContext.part.name);
  const [earlier = [], later = []] = await Promise.all(
    [driverContext.siblings.slice(0, partIndex), driverContext.siblings.slice(partIndex + 1)].map(
      async (parts) => {
        const writing = parts.filter(({ removalsOnly }) => !removalsOnly);
        return (
          await Promise.all(
            writing.map((part) =>
              loadRelease(releases, { ...driverContext, part }, version, namespaceMapping),
            ),
          )
        ).flat();
      },
    ),
  );
  return { earlier, later };
}

/** The objects of the product's other parts in the release `version`. */
export function listSiblingObjects({ siblings }: ManifestState, version = ''): KubeObject[] {
  const { earlier = [], later = [] } = siblings.get(version) ?? {};
  return [...earlier, ...later].map(({ object }) => object);
}
