import { getErrorMessage } from '#model';
import type { KubeObject } from '#objects';
import type { TaskResult } from '#scheduler';
import type { PartHopContext, ConnectedTaskContext } from './task-context.js';

/** The longest that a hop waits for its Events. */
const EVENT_TIMEOUT_MS = 3000;

const EVENTS = {
  Upgraded: { type: 'Normal', verb: 'upgraded' },
  UpgradeUnverified: { type: 'Warning', verb: 'could not verify the upgrade of' },
  UpgradeFailed: { type: 'Warning', verb: 'failed to upgrade' },
  RolledBack: { type: 'Warning', verb: 'rolled back the upgrade of' },
  RollbackFailed: { type: 'Warning', verb: 'could not roll back the upgrade of' },
};
type Reason = keyof typeof EVENTS;

export const UPGRADE_REASONS: Partial<Record<TaskResult['kind'], Reason>> = {
  healthy: 'Upgraded',
  unverified: 'UpgradeUnverified',
  failed: 'UpgradeFailed',
};

interface EventOptions {
  reason: Reason | undefined;
  to: string;
  workloads: KubeObject[] | undefined;
}

/** Creates a Kubernetes Event on each workload that names the rollout and its creator. Errors are logged, not thrown. */
export async function emitEvents(
  taskContext: ConnectedTaskContext,
  { step }: PartHopContext,
  options: EventOptions,
): Promise<void> {
  const { reason, to, workloads = [] } = options;
  if (!reason || workloads.length === 0) return;
  const { workerContext, state, planInput, entry, connected, writer } = taskContext;
  const rollout = state.storedRollout.resource.metadata.name;
  const signal = AbortSignal.timeout(EVENT_TIMEOUT_MS);
  try {
    const author = await state.read(({ header }) => header.createdBy);
    const hop = `${planInput.product.name} ${step.from ? `from ${step.from} ` : ''}to ${to}`;
    const message = `fleetstep ${EVENTS[reason].verb} ${hop}, in the rollout ${rollout} that ${author} started`;
    const results = await Promise.allSettled(
      workloads.map(async (workload) => {
        const { apiVersion, kind, metadata } = workload;
        // `kubectl describe` finds Events by UID, which a replacement changes, and a rollback may.
        const live =
          metadata.uid && reason === 'Upgraded'
            ? workload
            : await connected.connection.reader.get(workload, { metadataOnly: true, signal });
        if (!live) return;
        const { name, namespace, uid } = live.metadata;
        const now = new Date();
        await writer.create(
          {
            apiVersion: 'v1',
            kind: 'Event',
            metadata: { name: `${name.slice(0, 200)}.${crypto.randomUUID()}`, namespace },
            involvedObject: { apiVersion, kind, name, namespace, uid },
            type: EVENTS[reason].type,
            reason,
            message,
            source: { component: 'fleetstep' },
            firstTimestamp: now,
            lastTimestamp: now,
            count: 1,
          },
          { signal },
        );
      }),
    );
    for (const result of results) if (result.status === 'rejected') throw result.reason;
  } catch (error) {
    workerContext.log.warn(
      { rollout, cluster: entry.name, cause: getErrorMessage(error) },
      'An Event was not written',
    );
  }
}
