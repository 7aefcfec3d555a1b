import type { HopPhase, PreparedHop } from '#drivers';
import { Backoff } from '#kube';
import type { Refusal } from '#model';
import { isAccepted } from '#objects';
import { getHopTimeoutMs } from '#planner';
import {
  admitTask,
  openWorkItem,
  findTaskEntry,
  getWorkKey,
  type WorkItem,
  type WindowDecision,
  type TaskResult,
} from '#scheduler';
import { prepareWithDecisions, refuseUnplannedDecisions } from '../plan/fingerprints.js';
import { verifyClusterIdentity } from '../observe/observe-parts.js';
import { getCalendarRevision, getWindowDecision } from '../window-admission.js';
import { buildHop, getIrreversibleReason } from '../plan/hop-validation.js';
import { executeChange, type FinalExecuteResult } from './run-driver.js';
import {
  createPartHopContexts,
  type PartWork,
  type HopCheckpoint,
  type ConnectedTaskContext,
} from './task-context.js';
import { emitEvents, UPGRADE_REASONS } from './kubernetes-events.js';
import { recordInstalled, recordHopStart } from './hop-records.js';
import { recordUpgradedVersion } from './record-observation.js';
import { isStartOfHop } from './protection-rules.js';
import { checkProtection } from './protection.js';
import { findSupersedingVersion, waitUntilReady } from './preconditions.js';
import { verifyHop } from './verify-hop.js';

/** The maximum number of times that a hop is prepared while its objects keep changing concurrently. */
const MAX_PREPARE_ATTEMPTS = 20;

/** Runs or resumes the cluster's next work item. Returns `undefined` if the task was cancelled before its first write. */
export async function runUpgrade(taskContext: ConnectedTaskContext): Promise<TaskResult | undefined> {
  const { workerContext, entry, planInput } = taskContext;
  const workItem = entry.workItems[entry.next];
  if (!workItem) throw new Error(`${entry.name} has no remaining work item.`);
  const partWorks: PartWork[] = await Promise.all(
    createPartHopContexts(taskContext, workItem).map(async (partHop) => ({
      ...partHop,
      hop: buildHop(planInput, partHop.step.from, workItem.to),
      stored: await workerContext.store.hops.get<HopCheckpoint>(partHop.id),
    })),
  );
  const windowDecision = (): Promise<WindowDecision> =>
    getWorkItemAdmission(taskContext, workItem, partWorks);

  if (entry.openedAt === undefined && !(await requestAdmission(taskContext, await windowDecision())))
    return undefined;
  if (!taskContext.isAfterHealthyHop) await verifyClusterIdentity(workerContext, taskContext.connected);
  const startedAt = Date.now();
  const [blockingResult, ...later] = await Promise.all([
    validateWorkItem(taskContext, workItem, partWorks),
    ...partWorks.map((work) => findSupersedingVersion(taskContext, work, work.stored)),
  ]);
  if (blockingResult) return blockingResult;
  if (later.some(Boolean)) return { kind: 'moved' };

  // Validation may have taken a minute.
  const protection = isStartOfHop(entry) && (await checkProtection(taskContext));
  if (protection) return protection;

  const irreversible = partWorks.map(
    ({ part, hop, prepared }) => prepared && getIrreversibleReason(part, hop, prepared),
  );
  if (
    !(await requestAdmission(taskContext, await windowDecision(), {
      irreversible: irreversible.find(Boolean) ?? workItem.irreversible,
    }))
  ) {
    return undefined;
  }
  if (workItem.phase !== 'settle') await recordHopStart(taskContext, workItem, partWorks);

  // A work item that runs in batches is timed per batch.
  const isTimed =
    !entry.suspended &&
    entry.openedAt === undefined &&
    partWorks.every(({ prepared }) => prepared?.rounds === undefined);
  const eventWrites: Promise<void>[] = [];
  try {
    const result = await executeWorkItem(taskContext, workItem, partWorks, eventWrites);
    if (result.kind === 'suspended')
      return { ...result, calendar: await getCalendarRevision(workerContext.store) };
    if (result.kind === 'healthy')
      await closeHop(taskContext, workItem, partWorks, {
        durationMs: isTimed ? Date.now() - startedAt : undefined,
        note: result.note,
      });
    return result;
  } finally {
    await Promise.all(eventWrites);
  }
}

async function closeHop(
  taskContext: ConnectedTaskContext,
  workItem: WorkItem,
  partWorks: PartWork[],
  { durationMs, note }: { durationMs?: number; note?: string },
): Promise<void> {
  await Promise.all([
    workItem.phase !== 'apply' &&
      recordInstalled(
        taskContext,
        workItem.to,
        partWorks.map(({ part }) => part),
      ),
    recordUpgradedVersion(taskContext, workItem, note),
    durationMs !== undefined &&
      taskContext.workerContext.store.hops.addDuration(
        taskContext.planInput.product.name,
        getWorkKey(workItem),
        durationMs,
      ),
  ]);
}

/** A finalization with no changes only closes the hop, and so needs no open Window. */
async function getWorkItemAdmission(
  { workerContext, planInput, entry }: ConnectedTaskContext,
  workItem: WorkItem,
  partWorks: PartWork[],
): Promise<WindowDecision> {
  const idle =
    workItem.phase === 'settle' && partWorks.every(({ stored }) => stored?.needsFinalize === false);
  if (idle) return { admission: { state: 'open' }, calendar: '' };
  return getWindowDecision(workerContext.store, planInput.product.name, entry.name, workItem);
}

/** Returns whether the scheduler admits the work item. With `opens`, also marks it as started. */
function requestAdmission(
  { state, entry, task, lease }: ConnectedTaskContext,
  windowDecision: WindowDecision,
  opens?: { irreversible?: string },
): Promise<boolean> {
  return state.change((scheduler, now) => {
    lease.guard();
    const current = admitTask(scheduler, entry.name, task.id, windowDecision)
      ? findTaskEntry(scheduler, entry.name, task.id)
      : undefined;
    if (current && opens) openWorkItem(scheduler, current, now, opens.irreversible);
    return current !== undefined;
  });
}

/** Prepares each part. One that has not begun to write is checked again, as it was for the plan. */
async function validateWorkItem(
  taskContext: ConnectedTaskContext,
  workItem: WorkItem,
  partWorks: PartWork[],
): Promise<TaskResult | undefined> {
  if (workItem.phase === 'settle') return undefined;
  const unstarted = partWorks.filter(({ stored }) => !stored);
  const blockingResult =
    unstarted.length === partWorks.length
      ? await waitUntilReady(taskContext, workItem, partWorks)
      : undefined;
  if (blockingResult) return blockingResult;

  const refusals = await Promise.all(
    unstarted.map(async (work) => {
      const { refusals: prepareRefusals, change } = await preparePart(taskContext, work);
      const refusals =
        prepareRefusals.length > 0
          ? prepareRefusals
          : refuseUnplannedDecisions(workItem, work.decisions ?? []);
      return refusals.length > 0 ? refusals : checkChange(taskContext, work, change);
    }),
  );
  const [refusal] = refusals.flat();
  return refusal && { kind: 'refused', refusal };
}

/** An `unhealthy` refusal here is a failed call to a webhook, which may be brief. */
async function checkChange(
  { workerContext, planInput, signal }: ConnectedTaskContext,
  { part, driverContext }: PartWork,
  change: unknown,
): Promise<Refusal[]> {
  const backoff = new Backoff(signal);
  for (;;) {
    const rejected = await workerContext.getDriver(part).check(driverContext, [change]);
    const refusals = rejected.filter((refusal) => !isAccepted(refusal, driverContext));
    const isTransient = refusals.length > 0 && refusals.every(({ code }) => code === 'unhealthy');
    if (!isTransient || !(await backoff.waitForRetry(getHopTimeoutMs(planInput.spec, part)))) return refusals;
  }
}

async function preparePart(
  { workerContext, planInput, record }: ConnectedTaskContext,
  work: PartWork,
): Promise<PreparedHop<unknown, unknown>> {
  const driver = workerContext.getDriver(work.part);
  work.hop = buildHop(planInput, work.step.from, work.id.to, await record.getPartState(work.part.name));
  const state = await driver.read(work.driverContext, [work.hop], work.stored?.checkpoint);
  const input = { hop: work.hop, state, checkpoint: work.stored?.checkpoint };
  const { prepared, decisions } = prepareWithDecisions(driver, work.driverContext, input);
  work.prepared = prepared;
  work.decisions = decisions;
  work.prepared.refusals = work.prepared.refusals.filter(
    (refusal) => !isAccepted(refusal, work.driverContext),
  );
  return work.prepared;
}

/** Appends the pending Event writes to `eventWrites`, so that the hop does not wait for them. */
async function executeWorkItem(
  taskContext: ConnectedTaskContext,
  workItem: WorkItem,
  partWorks: PartWork[],
  eventWrites: Promise<void>[],
): Promise<TaskResult> {
  const applies = workItem.phase === 'settle' ? [] : partWorks;
  const needsFinalize =
    workItem.phase === 'apply' ? [] : partWorks.filter(({ stored }) => stored?.needsFinalize !== false);
  const partPhases: [PartWork, HopPhase][] =
    workItem.phase === 'both' && partWorks.length === 1
      ? partWorks.map((work) => [work, 'both'])
      : [
          ...applies.map((work): [PartWork, HopPhase] => [work, 'apply']),
          ...needsFinalize.map((work): [PartWork, HopPhase] => [work, 'settle']),
        ];

  const startedAt = taskContext.entry.openedAt ?? Date.now();
  const emitResultEvents = (work: PartWork, { kind }: TaskResult): void =>
    void eventWrites.push(
      emitEvents(taskContext, work, {
        reason: UPGRADE_REASONS[kind],
        to: workItem.to,
        workloads: work.stored?.workloads,
      }),
    );
  const results: Extract<TaskResult, { kind: 'healthy' }>[] = [];
  for (const [work, phase] of partPhases) {
    const result = await executePart(taskContext, work, phase);
    if (result.kind !== 'healthy') {
      emitResultEvents(work, result);
      return result;
    }
    results.push(result);
  }
  const failure = await verifyHop(taskContext, workItem, partWorks, startedAt);
  const result: TaskResult = failure
    ? { kind: 'failed', ...failure }
    : {
        kind: 'healthy',
        workloads: (['running', 'idle'] as const).find((item) =>
          results.some(({ workloads }) => workloads === item),
        ),
        note: joinNotes(results.map(({ note }) => note)),
      };
  for (const work of failure ? partWorks : applies) emitResultEvents(work, result);
  return result;
}

export function joinNotes(notes: (string | undefined)[]): string | undefined {
  return [...new Set(notes.flatMap((note) => note?.replace(/\.$/, '') ?? []))].join('. ') || undefined;
}

async function executePart(
  taskContext: ConnectedTaskContext,
  work: PartWork,
  phase: HopPhase,
): Promise<TaskResult> {
  for (let attempt = 0; attempt < MAX_PREPARE_ATTEMPTS; attempt++) {
    const { change, refusals } = work.prepared ?? (await preparePart(taskContext, work));
    // The change contains the objects as they were read, so it is valid for one attempt only.
    work.prepared = undefined;
    if (refusals[0]) return { kind: 'refused', refusal: refusals[0] };
    const finalResult = await executeChange(taskContext, work, change, phase);
    if (finalResult.state !== 'stale') return toTaskResult(finalResult);
  }
  return toTaskResult({ state: 'stale' });
}

export function toTaskResult(finalResult: FinalExecuteResult): TaskResult {
  switch (finalResult.state) {
    case 'healthy':
      return {
        kind: 'healthy',
        workloads: finalResult.workloads,
        note: joinNotes([finalResult.warnings ?? [], finalResult.notes ?? []].flat()),
      };
    case 'suspended':
      return { kind: 'suspended', wait: finalResult.wait };
    case 'unverified':
      return { kind: 'unverified', reason: finalResult.reason };
    case 'failed':
      return { kind: 'failed', reason: finalResult.reason, detail: finalResult.detail };
    case 'stale':
      return {
        kind: 'failed',
        reason:
          'Every attempt to apply the hop had a write conflict. Another controller is modifying its objects',
      };
  }
}
