import { parseDuration, type Part, type RolloutSpec } from '#model';
import type { ExecutionPlan, ClusterRolloutState, WorkItem } from '#scheduler';
import { buildPreviewKey, type ClusterPlan } from './types.js';
import { toStageSettings, type StageAssignment } from './stages.js';

const DEFAULT_HOP_TIMEOUT = '10m';

export function getHopTimeoutMs(spec: RolloutSpec, part?: Part): number {
  return parseDuration(spec.hopTimeout ?? part?.hopTimeout ?? DEFAULT_HOP_TIMEOUT);
}

export function buildExecutionPlan(
  spec: RolloutSpec,
  groups: ClusterPlan[][],
  staging: StageAssignment,
): ExecutionPlan {
  return {
    rules: {
      stages: staging.stages.map(toStageSettings),
      maxFailures: spec.maxFailures ?? 0,
      onFailure: spec.onFailure ?? 'rollback',
      canary: spec.canary ?? true,
      skipBlocked: spec.skipBlocked ?? false,
      unreachableTimeoutMs: getHopTimeoutMs(spec),
    },
    entries: groups.flatMap((group) => buildClusterStates(spec, group, staging)),
  };
}

/** The cluster plan's work items, with `irreversible` and `fingerprints` from the preflight. */
export function annotateWorkItems({ workItems, previews }: ClusterPlan): WorkItem[] {
  return workItems.map((workItem) => {
    const prepared = workItem.steps.flatMap(
      ({ part }) => previews?.get(buildPreviewKey(part, workItem.to)) ?? [],
    );
    const isCompared = prepared.length > 0 && workItem.phase !== 'settle';
    return {
      ...workItem,
      irreversible: prepared.map(({ irreversible }) => irreversible).find(Boolean),
      fingerprints: isCompared ? prepared.flatMap(({ fingerprints = [] }) => fingerprints) : undefined,
    };
  });
}

function buildClusterStates(
  spec: RolloutSpec,
  group: ClusterPlan[],
  { stageIndexes }: StageAssignment,
): ClusterRolloutState[] {
  const lastStage = group.reduce((last, { member }) => Math.max(last, stageIndexes.get(member.name) ?? 0), 0);
  return group.map((clusterPlan): ClusterRolloutState => {
    const { member, partVersions, hasIndependentAgents } = clusterPlan;
    const stage = stageIndexes.get(member.name);
    const entry = {
      name: member.name,
      stage: stage ?? 0,
      partVersions,
      workItems: [],
      next: 0,
      lastTaskId: 0,
      hops: [],
      ...(group.length > 1 && {
        federation: member.federation,
        hasIndependentAgents,
        ignoresSkew: spec.ignoreSkew?.includes(member.name),
        soaksEachHop: (stage ?? lastStage) < lastStage,
      }),
    };
    return stage === undefined
      ? { ...entry, isSkewOnly: true, phase: 'Skipped' }
      : { ...entry, ...getInitialState(clusterPlan) };
  });
}

function getInitialState(
  clusterPlan: ClusterPlan,
): Pick<ClusterRolloutState, 'phase' | 'reason'> & Partial<Pick<ClusterRolloutState, 'workItems'>> {
  const { skipped, refusals, unreachable, unverified } = clusterPlan;
  const workItems = annotateWorkItems(clusterPlan);
  if (skipped) return { phase: 'Skipped', reason: skipped };
  if (refusals[0]) return { phase: 'Blocked', reason: `${refusals[0].code}: ${refusals[0].message}` };
  if (unreachable) return { phase: 'Deferred', reason: unreachable, workItems };
  if (unverified) return { phase: 'Unverified', reason: unverified };
  return { phase: workItems.length > 0 ? 'Pending' : 'Succeeded', workItems };
}
