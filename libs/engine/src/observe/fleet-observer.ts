import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { ClusterView, ResolvedProduct, VersionView } from '#model';
import {
  InstalledVersionResolver,
  toClusterInfo,
  getClusterParts,
  type ClusterInfo,
  type ClusterObservation,
} from '#planner';
import { StateConfigMap } from '../cluster/state-config-map.js';
import { classifyError } from '../cluster/classify-error.js';
import { verifyClusterIdentity, observeParts, waitUntilStable } from './observe-parts.js';
import { toObservedParts, buildVersionRows } from './version-rows.js';
import type { WorkerContext } from '../worker-context.js';

const CLUSTER_CONCURRENCY = 64;
/** A connectivity check releases its concurrency slot after this long, so that unreachable clusters delay no others. */
const CONNECT_SLOT_TIMEOUT_MS = 200;

/** Observes one product on many clusters, with a concurrency limit. */
export class FleetObserver {
  readonly limitConcurrency = pLimit(CLUSTER_CONCURRENCY);
  private readonly limitConnects = pLimit(CLUSTER_CONCURRENCY);

  /** `target` is the version hint for a cluster that was never observed, since it must be downloaded anyway. */
  static async create(
    workerContext: WorkerContext,
    product: ResolvedProduct,
    target?: string,
  ): Promise<FleetObserver> {
    return new FleetObserver(
      workerContext,
      product,
      (await workerContext.store.clusters.getAll()).values,
      target,
    );
  }

  private constructor(
    private readonly workerContext: WorkerContext,
    private readonly product: ResolvedProduct,
    readonly clusters: ReadonlyMap<string, ClusterView>,
    private readonly target?: string,
  ) {}

  get fleet(): ClusterInfo[] {
    return [...this.clusters.values()].map(toClusterInfo);
  }

  /** Observes a cluster group and stores the result. Waits up to `timeoutMs` for progressing workloads. */
  async observeGroup(members: ClusterInfo[], timeoutMs: number): Promise<ClusterObservation[]> {
    const { product, workerContext } = this;
    const { observations } = workerContext.store;
    const before = await observations.get(
      product.name,
      members.map(({ name }) => name),
    );
    const group = await Promise.all(
      members.map((member) => this.observeCluster(member, before.get(member.name) ?? [], timeoutMs)),
    );

    const versionResolver = new InstalledVersionResolver(product, group, product.assumeVersion);
    const now = new Date();
    await Promise.all(
      group.map((observation) => {
        const { name } = observation.member;
        const rows = buildVersionRows(product, observation, versionResolver, {
          before: before.get(name) ?? [],
          now,
        });
        return observations.put(product.name, name, rows);
      }),
    );
    return group;
  }

  private async observeCluster(
    member: ClusterInfo,
    before: VersionView[],
    timeoutMs: number,
  ): Promise<ClusterObservation> {
    const { workerContext, product } = this;
    const view = this.clusters.get(member.name);
    const parts = getClusterParts(product, member);
    if (!view || parts.length === 0) return { member, parts: new Map() };
    try {
      await this.checkConnectivity(view);
      const hints = new Map(before.map(({ part, version }) => [part, version]));
      for (const { name, source } of parts)
        if (source.remote && !hints.get(name)) hints.set(name, this.target ?? null);
      const observeOnce = (): ReturnType<typeof observeParts> =>
        this.limitConcurrency(() =>
          workerContext.connections.use(view, (connected) => {
            const record = new StateConfigMap(connected.connection.reader, product.name);
            return observeParts(workerContext, connected, { product, parts, record, hints });
          }),
        );
      return { member, parts: await waitUntilStable(observeOnce, timeoutMs, workerContext.stopping) };
    } catch (error) {
      const clusterError = classifyError(error);
      const cause =
        clusterError.kind === 'refused'
          ? { refusal: clusterError.refusal }
          : { unreachable: clusterError.reason };
      return { member, parts: toObservedParts(before), ...cause };
    }
  }

  private async checkConnectivity(view: ClusterView): Promise<void> {
    const { workerContext } = this;
    const { confirming } = await this.limitConnects(async () => {
      // Queue behind the reads of connected clusters, so that the whole fleet is not connected at once.
      await this.limitConcurrency(() => workerContext.stopping.throwIfAborted());
      const confirming = workerContext.connections.use(view, (connected) =>
        verifyClusterIdentity(workerContext, connected),
      );
      await Promise.race([confirming, sleep(CONNECT_SLOT_TIMEOUT_MS)]);
      return { confirming };
    });
    await confirming;
  }
}
