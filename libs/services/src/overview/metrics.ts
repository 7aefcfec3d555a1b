import { AggregatorRegistry } from 'prom-client';
import { clusterPhaseSchema, type FleetRow, type RolloutStatus } from '#model';
import type { RolloutRepository } from '#rollouts';
import { getRolloutStatus } from '#scheduler';
import { HOP_DURATION_BUCKETS, type Store } from '#store';
import { loadFleetRows } from './fleet.js';

type Labels = Record<string, string | number>;

const PAGE_SIZE = 1000;
const DAY_MS = 86_400_000;
const EXPIRY_HORIZON_DAYS = [0, 1, 7, 30];

/** One metric. `add` sums the values of each label set. */
class MetricFamily {
  private readonly series = new Map<string, { labels: Labels; value: number; metricName: string }>();

  constructor(
    private readonly name: string,
    private readonly type: 'gauge' | 'counter' | 'histogram',
    private readonly help: string,
  ) {}

  add(labels: Labels, value = 1, suffix = ''): void {
    const key = suffix + Object.values(labels).join(' ');
    const existing = this.series.get(key);
    if (existing) existing.value += value;
    else this.series.set(key, { labels, value, metricName: `fleetstep_${this.name}${suffix}` });
  }

  get json(): object {
    const { name, type, help, series } = this;
    return { name: `fleetstep_${name}`, type, help, values: [...series.values()], aggregator: 'first' };
  }
}

const createGauge = (name: string, help: string): MetricFamily => new MetricFamily(name, 'gauge', help);

/** Prometheus text format. All values come from the store, so every hub reports the same. */
export async function renderMetrics(store: Store, rolloutRepository: RolloutRepository): Promise<string> {
  const products = [...(await store.products.getAll()).values.keys()];
  const families = await Promise.all([
    collectFleetMetrics(store),
    collectRolloutMetrics(rolloutRepository, products),
    collectCounterMetrics(store, products),
    collectQueueMetrics(store),
  ]);
  return AggregatorRegistry.aggregate([families.flat().map(({ json }) => json)]).metrics();
}

async function collectFleetMetrics(store: Store): Promise<MetricFamily[]> {
  const clusters = createGauge('registered_clusters', 'Clusters that the hub knows.');
  const versions = createGauge(
    'clusters_by_version',
    'Clusters by the version that they were last seen to run.',
  );
  const behind = createGauge(
    'clusters_by_minors_behind',
    'Clusters by their distance from the newest release.',
  );
  const health = createGauge(
    'clusters_by_health',
    'Clusters by the health in which a product was last seen.',
  );
  const oldest = createGauge(
    'oldest_observation_timestamp_seconds',
    'When the least recently read cluster was read.',
  );
  const expiring = createGauge(
    'credentials_expiring',
    'Credentials that expire within some days, or have expired.',
  );
  const soonest = createGauge('credential_expiry_timestamp_seconds', 'When the first credential expires.');

  const readAt = new Map<string, string>();
  const expiries: number[] = [];
  const addSample = ({ products, credentialExpiresAt }: FleetRow): void => {
    if (credentialExpiresAt) expiries.push(Date.parse(credentialExpiresAt));
    for (const { product, version, minorsBehind, observedAt, ...summary } of products) {
      health.add({ product, health: summary.health });
      if (version) versions.add({ product, version });
      if (minorsBehind !== undefined) behind.add({ product, minors: minorsBehind });
      if (observedAt <= (readAt.get(product) ?? observedAt)) readAt.set(product, observedAt);
    }
  };
  const allClusters = [...(await store.clusters.getAll()).values.values()];
  // In pages, so that other requests are served in between.
  for (let start = 0; start < allClusters.length; start += PAGE_SIZE) {
    (await loadFleetRows(store, allClusters.slice(start, start + PAGE_SIZE))).forEach(addSample);
  }

  clusters.add({}, allClusters.length);
  for (const [product, time] of readAt) oldest.add({ product }, Date.parse(time) / 1000);
  for (const days of EXPIRY_HORIZON_DAYS) {
    const horizon = Date.now() + days * DAY_MS;
    expiring.add({ within_days: days }, expiries.filter((time) => time <= horizon).length);
  }
  if (expiries.length > 0) soonest.add({}, expiries.reduce((a, b) => Math.min(a, b)) / 1000);
  return [clusters, versions, behind, health, oldest, expiring, soonest];
}

async function collectRolloutMetrics(
  rolloutRepository: RolloutRepository,
  products: string[],
): Promise<MetricFamily[]> {
  const rollouts = createGauge('rollouts', 'Rollouts that have not ended.');
  const clusters = createGauge('rollout_clusters', 'The clusters of rollouts that have not ended.');
  const approvals = createGauge(
    'rollouts_awaiting_approval',
    'Rollouts with a stage that waits for approval.',
  );
  const stalled = createGauge(
    'rollouts_stalled',
    'Rollouts that wait only for deferred or unverified clusters.',
  );
  const addSample = (product: string, status?: RolloutStatus): void => {
    for (const phase of ['Planning', 'Running', 'Waiting', 'Paused'])
      rollouts.add({ product, phase }, Number(status?.phase === phase));
    for (const phase of clusterPhaseSchema.options)
      clusters.add({ product, phase }, status?.counts[phase] ?? 0);
    approvals.add({ product }, Number(status?.awaitingApproval !== undefined));
    stalled.add({ product }, Number(status?.stalled ?? false));
  };
  for (const product of products) addSample(product);
  for (const state of await rolloutRepository.listActive())
    addSample(
      state.storedRollout.product.name,
      await state.read((scheduler) => (scheduler.live ? getRolloutStatus(scheduler) : undefined)),
    );
  return [rollouts, clusters, approvals, stalled];
}

/** Every series starts at zero. Otherwise `increase` would miss the first failure. */
async function collectCounterMetrics(store: Store, products: string[]): Promise<MetricFamily[]> {
  const ended = new MetricFamily(
    'rollouts_ended_total',
    'counter',
    'Rollouts that ended. A retried one ends again.',
  );
  const failures = new MetricFamily('failures_total', 'counter', 'Failures on single clusters.');
  const hops = new MetricFamily(
    'hop_duration_seconds',
    'histogram',
    'Time until a hop, or its rollback, was healthy.',
  );
  const getCounter = await store.counters.read();
  for (const product of products) {
    for (const phase of ['Succeeded', 'Failed', 'Aborted', 'Refused'])
      ended.add({ product, phase }, getCounter('ended', product, phase));
    for (const cause of ['hop', 'refused', 'soak', 'rollback'] as const)
      failures.add({ product, cause }, getCounter('failures', product, cause));
    for (const direction of ['upgrade', 'rollback'] as const) {
      let count = 0;
      for (const bound of HOP_DURATION_BUCKETS) {
        count += getCounter('hops', product, direction, bound);
        hops.add({ product, direction, le: bound === Infinity ? '+Inf' : bound }, count, '_bucket');
      }
      hops.add({ product, direction }, getCounter('hop-seconds', product, direction), '_sum');
      hops.add({ product, direction }, count, '_count');
    }
  }
  return [ended, failures, hops];
}

async function collectQueueMetrics(store: Store): Promise<MetricFamily[]> {
  const jobs = createGauge('queue_jobs', 'Jobs that wait for a worker.');
  const delay = createGauge('queue_delay_seconds', 'How long the oldest waiting job has waited.');
  for (const { queue, waiting, since } of await store.jobs.getBacklog()) {
    jobs.add({ queue }, waiting);
    delay.add({ queue }, since === undefined ? 0 : Math.max(0, Date.now() - since) / 1000);
  }
  return [jobs, delay];
}
