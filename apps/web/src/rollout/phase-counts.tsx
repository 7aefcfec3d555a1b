import type { ReactNode } from 'react';
import type { ClusterPhase } from '#model';
import { StackedBar, PHASE_TONES } from '../ui/indicators.js';

export type PhaseCounts = Partial<Record<ClusterPhase, number>>;

/** The order of the bar's segments: succeeded, failed, in progress, pending. */
const PHASE_ORDER: ClusterPhase[] = [
  'Succeeded',
  'Failed',
  'RolledBack',
  'Blocked',
  'Unverified',
  'Deferred',
  'Upgrading',
  'Pending',
  'Skipped',
];

export function listPhaseCounts(counts: PhaseCounts): { phase: ClusterPhase; amount: number }[] {
  return PHASE_ORDER.map((phase) => ({ phase, amount: counts[phase] ?? 0 })).filter(
    ({ amount }) => amount > 0,
  );
}

export function PhaseBar({ counts }: { counts: PhaseCounts }): ReactNode {
  const parts = listPhaseCounts({ ...counts, Skipped: 0 });
  return <StackedBar parts={parts.map(({ phase, amount }) => ({ tone: PHASE_TONES[phase], amount }))} />;
}

export function countClusters(counts: PhaseCounts): number {
  return listPhaseCounts({ ...counts, Skipped: 0 }).reduce((sum, { amount }) => sum + amount, 0);
}
