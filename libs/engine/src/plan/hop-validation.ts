import { runChecks } from '#checks';
import type { Hop, PreparedHop, DriverContext } from '#drivers';
import type { Check, Part, Refusal, ResolvedProduct } from '#model';
import {
  findIncompatibilities,
  getIrreversibleRangeReason,
  isKubernetes,
  toClusterInfo,
  listDependencyNames,
  getClusterParts,
  getReportedRange,
  type PlanInput,
  type DependencyVersions,
  type OpenHops,
  type PartState,
} from '#planner';
import { selectMergeBase, compareVersions, isAtVersion } from '#versions';
import { StateConfigMap } from '../cluster/state-config-map.js';
import type { ClusterConnection } from '../cluster/connection-pool.js';
import { createPartRedactor } from '../redaction.js';
import { observeParts } from '../observe/observe-parts.js';
import { loadListedProduct } from './source-refresh.js';
import type { WorkerContext } from '../worker-context.js';

/** `record` is the part's entry in the cluster's ConfigMap, which has the digest of what was installed. */
export function buildHop({ catalog }: PlanInput, from: string | null, to: string, record?: PartState): Hop {
  if (from === null) return { to };
  const baseDigest = record?.version === from ? record.digest : undefined;
  return { from, base: selectMergeBase(catalog, from), to, ...(baseDigest && { baseDigest }) };
}

export function getIrreversibleReason(
  part: Part,
  hop: Hop,
  prepared: PreparedHop<unknown, unknown>,
): string | undefined {
  return prepared.irreversible ?? getIrreversibleRangeReason(part, hop.from ?? null, hop.to);
}

export function selectChecks({ checks = [] }: Part, phase: 'before' | 'after'): Check[] {
  return checks.filter(({ when = 'both' }) => when === 'both' || when === phase);
}

/** Returns the redacted reason if one of `checks` fails. */
export async function findCheckFailure(
  driverContext: DriverContext,
  version: string,
  signal: AbortSignal,
  checks = selectChecks(driverContext.part, 'before'),
): Promise<string | undefined> {
  const { product, cluster, reader } = driverContext;
  const variables = { ...product.defaults, ...product.variables, ...cluster.variables };
  const failure = await runChecks(checks, { reader, cluster: { ...cluster, variables }, version, signal });
  return failure && createPartRedactor(driverContext)(failure.reason);
}

/** Refuses the `upgrades` that violate `requires`, of `product` or of another product on the cluster. */
export async function checkCompatibility(
  workerContext: WorkerContext,
  connected: ClusterConnection,
  product: ResolvedProduct,
  upgrades: { part: Part; to: string }[],
): Promise<Refusal[]> {
  const parts = upgrades.map(({ part }) => part);
  const { others, dependencies, openHops } = await readDependencies(workerContext, connected, product, parts);
  return upgrades.flatMap((upgrade) =>
    findIncompatibilities(product, upgrade, others, dependencies, openHops),
  );
}

/** Reads the installed versions of the dependencies of `parts`, and of the products that require `product`. */
export async function readDependencies(
  workerContext: WorkerContext,
  connected: ClusterConnection,
  product: ResolvedProduct,
  parts: Part[],
): Promise<{ others: ResolvedProduct[]; dependencies: DependencyVersions; openHops: OpenHops }> {
  const others = [...(await workerContext.store.products.getAll()).values.values()].map(
    ({ resolved }) => resolved,
  );
  const openHops = new Map<string, NonNullable<PartState['open']>>();
  const readVersion = async (name: string): Promise<string | undefined> => {
    if (isKubernetes(name)) return connected.connection.reader.getServerVersion();
    const other = others.find((item) => item.name === name);
    if (!other) return undefined;
    const listed = await loadListedProduct(workerContext, other);
    const record = new StateConfigMap(connected.connection.reader, name);
    const observed = await observeParts(workerContext, connected, {
      product: listed,
      parts: getClusterParts(listed, toClusterInfo(connected.view)),
      record,
    });
    const installed = [...observed.values()].filter((part) => part.installed);
    const reported = installed
      .flatMap((part) => getReportedRange(part)?.lowest ?? [])
      .sort(compareVersions)[0];
    const version = reported ?? (installed[0] && (installed[0].record?.version ?? other.assumeVersion));
    const hops = [
      ...installed.map((part) => part.record?.open),
      await findFailedHop(workerContext, name, connected),
    ];
    // A recorded hop between other versions is stale: `version` was installed after it.
    const hop = hops.find(
      (item) => item && version && [item.from, item.to].some((end) => end && isAtVersion(version, end)),
    );
    if (hop) openHops.set(name, hop);
    return version;
  };
  const names = listDependencyNames(product, parts, others);
  const dependencies = new Map(
    await Promise.all(names.map(async (name) => [name, await readVersion(name)] as const)),
  );
  return { others, dependencies, openHops };
}

/**
 * A hop that failed in its soak and was not rolled back is closed in the ConfigMap. Only its rollout records the
 * failure.
 */
async function findFailedHop(
  { store, rolloutRepository }: WorkerContext,
  product: string,
  connected: ClusterConnection,
): Promise<PartState['open']> {
  const cluster = connected.view.metadata.name;
  const writer = await store.hops.getLastWriter(product, cluster);
  const entry =
    writer &&
    (await (
      await rolloutRepository.findById(writer.rollout)
    )?.read((scheduler) => scheduler.entries.get(cluster)));
  const hop = entry?.phase === 'Failed' ? entry.hops.at(-1) : undefined;
  return hop?.outcome === 'Failed' ? { from: hop.from, to: hop.to } : undefined;
}
