import pMap from 'p-map';
import { retryOnConflict } from '#kube';
import { parseDuration, UserError, type OperatorSettings, type OperatorView } from '#model';
import { createCalendar } from '#scheduler';
import type { ClusterRequest, ScheduledRevert } from '#store';
import type { ClusterConnection } from '../cluster/connection-pool.js';
import { verifyClusterIdentity } from '../observe/observe-parts.js';
import type { WorkerContext } from '../worker-context.js';

const MAX_WRITE_ATTEMPTS = 5;
const RETRY_DELAY_MS = 15_000;
const REVERT_CONCURRENCY = 32;

const buildRevertKey = (cluster: string, operator: string): string => `${cluster}/${operator}`;

function filterSettings(
  settings: OperatorSettings,
  predicate: (field: keyof OperatorSettings) => boolean,
): OperatorSettings {
  return Object.fromEntries(
    Object.entries(settings).filter(([field]) => predicate(field as keyof OperatorSettings)),
  );
}

export async function readOperators(
  { store, tools }: WorkerContext,
  connected: ClusterConnection,
  name?: string,
): Promise<OperatorView[]> {
  const [operators, reverts] = await Promise.all([
    tools.listOperators(connected.connection.reader, name),
    store.reverts.getAll(),
  ]);
  return operators.map((operator) => {
    const revert = reverts.values.get(buildRevertKey(connected.view.metadata.name, operator.name));
    return { ...operator, revertsAt: revert && new Date(revert.dueAt).toISOString() };
  });
}

/** True if a setting, or the time at which one is reverted, has changed. */
export async function setOperator(
  workerContext: WorkerContext,
  connected: ClusterConnection,
  { name: operator, change, isAdmin }: Extract<ClusterRequest, { what: 'set-operator' }>,
): Promise<boolean> {
  const { leases, reverts, windows } = workerContext.store;
  const { metadata, spec } = connected.view;
  if ((await workerContext.tools.listOperators(connected.connection.reader)).length === 0) return false;
  if (spec.managementState === 'Unmanaged')
    throw new UserError('conflict', 'It is unmanaged, and is never written.');
  if (spec.requireApproval && !isAdmin)
    throw new UserError('forbidden', 'It requires approval, so only an admin may change its operators.');
  const admission = createCalendar([...(await windows.getAll()).values.values()]).admit(
    metadata.labels,
    Date.now(),
    0,
  );
  if (admission.state !== 'open') throw new UserError('conflict', admission.reason);

  let hasChanged = false;
  const { for: duration, ...desired } = change;
  const key = buildRevertKey(metadata.name, operator);
  await leases.runExclusive(`reverts/${key}`, () =>
    writeSettings(workerContext, connected, operator, async (current) => {
      // A revert restores the value from before the first temporary change. A permanent change cancels its field's
      // revert.
      const earlier = await reverts.get(key);
      const after = duration
        ? { ...earlier?.after, ...desired }
        : filterSettings(earlier?.after ?? {}, (field) => !(field in desired));
      const retained = filterSettings(
        earlier?.before ?? {},
        (field) => !(field in desired) || current[field] === earlier?.after[field],
      );
      const before = filterSettings({ ...current, ...retained }, (field) => field in after);
      const dueAt = duration ? Date.now() + parseDuration(duration) : (earlier?.dueAt ?? 0);
      hasChanged =
        Object.entries(desired).some(
          ([field, value]) => current[field as keyof OperatorSettings] !== value,
        ) || Object.keys(desired).some((field) => field in (earlier?.after ?? {}));
      // Stored before the write, so that a worker crash in between leaves no change without a revert.
      if (Object.keys(after).length === 0) await reverts.delete(key);
      else await reverts.put(key, { cluster: metadata.name, operator, dueAt, before, after });
      return desired;
    }),
  );
  return hasChanged;
}

/**
 * Applies the reverts that are due, and retries each until its cluster can be written. A revert waits for a freeze
 * but not for a Window, which could leave a debug setting active for days.
 */
export async function revertOperators(workerContext: WorkerContext): Promise<void> {
  const { leases, reverts } = workerContext.store;
  const due = [...(await reverts.getAll()).values].filter(([, { dueAt }]) => dueAt <= Date.now());
  const processRevert = async ([key, { cluster }]: [string, ScheduledRevert]): Promise<void> => {
    if (await isFrozen(workerContext, cluster)) return;
    const lease = workerContext.stopping.aborted ? undefined : await leases.acquire(`reverts/${key}`);
    if (!lease) return;
    try {
      const revert = await reverts.get(key);
      if (!revert || revert.dueAt > Date.now()) return;
      await applyRevert(workerContext, revert).then(
        () => reverts.delete(key),
        (err: unknown) => {
          workerContext.log.warn(
            { err, cluster: revert.cluster, operator: revert.operator },
            'Failed to revert operator settings; retrying',
          );
          return reverts.put(key, { ...revert, dueAt: Date.now() + RETRY_DELAY_MS });
        },
      );
    } finally {
      await lease.release();
    }
  };
  await pMap(due, processRevert, { concurrency: REVERT_CONCURRENCY });
}

async function isFrozen({ store }: WorkerContext, cluster: string): Promise<boolean> {
  const [windows, view] = await Promise.all([store.windows.getAll(), store.clusters.get(cluster)]);
  const freezes = [...windows.values.values()].filter(({ spec }) => spec.freeze);
  return (
    view !== undefined && createCalendar(freezes).admit(view.metadata.labels, Date.now(), 0).state !== 'open'
  );
}

/** Skips settings that another client has changed since. */
async function applyRevert(
  workerContext: WorkerContext,
  { cluster, operator, before, after }: ScheduledRevert,
): Promise<void> {
  const view = await workerContext.store.clusters.get(cluster);
  if (!view) return;
  if (view.spec.managementState === 'Unmanaged') throw new UserError('conflict', 'The cluster is unmanaged.');
  await workerContext.connections.use(view, async (connected) => {
    await verifyClusterIdentity(workerContext, connected);
    await writeSettings(workerContext, connected, operator, async (current) =>
      filterSettings(before, (field) => current[field] === after[field]),
    );
  });
}

async function writeSettings(
  { tools, stopping }: WorkerContext,
  { connection }: ClusterConnection,
  operator: string,
  computeSettings: (current: OperatorSettings) => Promise<OperatorSettings>,
): Promise<void> {
  const io = { reader: connection.reader, writer: connection.writer(() => stopping.throwIfAborted()) };
  await retryOnConflict(() => tools.changeOperator(io, operator, computeSettings), {
    maxAttempts: MAX_WRITE_ATTEMPTS,
  });
}
