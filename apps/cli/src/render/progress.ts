import type { ClusterStatus, HopResult, RolloutStatus } from '#model';
import { formatDuration } from '#model/core';
import {
  getElapsedMs,
  CLUSTER_PHASE_STYLES,
  formatPhaseCounts,
  toSingleLine,
  formatPhase,
  formatRoundedDuration,
  renderTable,
  withStyle,
  formatReason,
  type StyledLine,
} from '#presentation';

/** Renders a cluster's changes from `before` to `after`. `activity` adds what a live display shows in place. */
export function renderClusterChanges(
  before: ClusterStatus | undefined,
  after: ClusterStatus,
  { activity, now }: { activity: boolean; now: number },
): StyledLine[] {
  const hops = after.hops.slice(before?.hops.length ?? 0).map((hop) => renderHopResult(after.name, hop));
  const reason = toSingleLine(formatReason(after, now));
  const changed = before?.phase !== after.phase || before.reason !== after.reason;
  const isReportedByHop = hops.length > 0 && after.hops.at(-1)?.outcome === after.phase;
  const shouldLog = {
    Upgrading: activity && reason !== '',
    Pending: activity && after.until !== undefined,
    Succeeded: false,
    Skipped: false,
  }[after.phase as string];
  if (!changed || isReportedByHop || shouldLog === false) return hops;
  const text = after.phase === 'Upgrading' ? reason : formatPhase(after.phase, reason);
  return [...hops, withStyle(CLUSTER_PHASE_STYLES[after.phase], `${after.name}: ${text}`)];
}

function renderHopResult(
  cluster: string,
  { from, to, parts, outcome, startedAt, endedAt, reason }: HopResult,
): StyledLine {
  const names = parts.join(', ');
  const hop = `${from ?? 'install'} → ${to}${names === 'main' ? '' : ` (${names})`}`;
  const duration = formatDuration(getElapsedMs(startedAt, endedAt));
  return withStyle(
    CLUSTER_PHASE_STYLES[outcome],
    `${cluster}: ${hop} ${outcome} in ${duration}${reason ? `: ${toSingleLine(reason)}` : ''}`,
  );
}

const BAR_WIDTH = 24;

/** Renders the live area of a terminal, in at most `height` lines. */
export function renderLiveProgress(
  status: RolloutStatus,
  upgrading: ClusterStatus[],
  height: number,
  now: number,
): StyledLine[] {
  const { counts, phase, createdAt } = status;
  const totalCount =
    Object.values(counts).reduce((sum, count) => sum + count, 0) - counts.Skipped - counts.Blocked;
  const doneCount = counts.Succeeded + counts.Failed + counts.RolledBack + counts.Unverified;
  const filled = totalCount === 0 ? 0 : Math.floor((BAR_WIDTH * doneCount) / totalCount);
  const bar = '█'.repeat(filled) + '░'.repeat(BAR_WIDTH - filled);
  const elapsed = formatRoundedDuration(Math.max(0, now - Date.parse(createdAt)));
  const visibleClusters =
    upgrading.length > height - 3 ? upgrading.slice(0, Math.max(0, height - 4)) : upgrading;
  const hiddenCount = upgrading.length - visibleClusters.length;
  return [
    '',
    ...renderTable(visibleClusters.map(({ name, version, reason }) => [name, version ?? '-', reason])).map(
      (row) => `  ${row}`,
    ),
    ...(hiddenCount > 0 ? [withStyle('dim', `  … and ${hiddenCount} more`)] : []),
    `${bar} ${doneCount}/${totalCount}  ${elapsed}  ${formatPhaseCounts(counts)}`,
    withStyle('bold', toSingleLine(formatPhase(phase, formatReason(status, now)))),
  ];
}
