import type { ClusterPhase, ClusterStatus, RolloutPhase, RolloutStatus, RolloutView } from '#model';
import { formatDuration, groupBy, formatTargetName } from '#model/core';
import { renderRefusals } from './grouped-messages.js';
import {
  truncateEntries,
  indentText,
  formatNames,
  renderSection,
  withStyle,
  type StyledLine,
  type TextStyle,
  type RenderOptions,
} from './lines.js';
import { getElapsedMs, formatTime, formatUtc } from './time.js';

export interface RolloutWithClusters extends RolloutView {
  status: RolloutStatus & { clusters: ClusterStatus[] };
}

/** In display order: phases that need user action come first. */
export const CLUSTER_PHASE_STYLES: Record<ClusterPhase, TextStyle | undefined> = {
  Failed: 'red',
  RolledBack: 'red',
  Blocked: 'red',
  Unverified: 'yellow',
  Deferred: 'yellow',
  Upgrading: undefined,
  Pending: undefined,
  Succeeded: 'green',
  Skipped: 'dim',
};
const CLUSTER_PHASES = Object.keys(CLUSTER_PHASE_STYLES) as ClusterPhase[];

const ROLLOUT_PHASE_STYLES: Partial<Record<RolloutPhase, TextStyle>> = {
  Succeeded: 'green',
  Failed: 'red',
  Aborted: 'red',
  Refused: 'red',
};

export function formatPhaseCounts(counts: RolloutStatus['counts']): string {
  return CLUSTER_PHASES.filter((phase) => counts[phase] > 0)
    .map((phase) => `${counts[phase]} ${phase}`)
    .join(', ');
}

export function formatReason({ reason, until }: { reason?: string; until?: string }, now: number): string {
  return [reason, until && `until ${formatTime(until, now)}`].filter(Boolean).join('; ');
}

/** Joins `phase` and `reason`, avoiding "Waiting: Waiting for" and "RolledBack: Rolled back". */
export function formatPhase(phase: string, reason: string): string {
  return reason.replace(' ', '').toLowerCase().startsWith(phase.toLowerCase())
    ? reason
    : [phase, reason].filter(Boolean).join(': ');
}

export function renderPhaseLine(name: string, status: RolloutStatus, now: number): StyledLine {
  const { phase, createdAt, endedAt } = status;
  const durationText = endedAt ? ` after ${formatDuration(getElapsedMs(createdAt, endedAt))}` : '';
  return withStyle(
    ROLLOUT_PHASE_STYLES[phase] ?? 'bold',
    `Rollout ${name}: ${formatPhase(phase + durationText, formatReason(status, now))}`,
  );
}

export function renderStatus(rollout: RolloutWithClusters, renderOptions: RenderOptions): StyledLine[] {
  const { metadata, spec, status } = rollout;
  return [
    renderPhaseLine(metadata.name, status, renderOptions.now),
    `  ${spec.product} to ${formatTargetName(spec.to, status.target)}, started by ${status.createdBy} at ${formatUtc(status.createdAt)}`,
    ...status.approvals.map(({ stage, by, at }) => `  Stage ${stage} approved by ${by} at ${formatUtc(at)}`),
    ...(status.digest ? [withStyle('dim', `  Digest: ${status.digest}`)] : []),
    ...renderClusters(rollout, renderOptions),
  ];
}

/** Renders the clusters by phase, and the user's next step. */
export function renderClusters(
  { metadata, status }: RolloutWithClusters,
  renderOptions: RenderOptions,
): StyledLine[] {
  const byPhase = new Map(
    groupBy(status.clusters, ({ phase }) => phase).map((group) => [group[0].phase, group]),
  );
  const next = formatNextStep(metadata.name, status);
  return [
    ...CLUSTER_PHASES.flatMap((phase) => {
      const clusters = byPhase.get(phase) ?? [];
      const title = withStyle(CLUSTER_PHASE_STYLES[phase] ?? 'bold', `${phase} (${clusters.length}):`);
      return renderSection(title, renderClusterGroups(clusters, renderOptions));
    }),
    ...(status.phase === 'Refused'
      ? renderRefusals(status.blocked ?? [], 'Refused:', renderOptions.wide)
      : []),
    ...(next ? ['', next] : []),
  ];
}

const MAX_DETAILS = 3;

/** Clusters with equal `version`, `reason` and `until` share a line. */
function renderClusterGroups(clusters: ClusterStatus[], { wide, now }: RenderOptions): StyledLine[] {
  const groups = groupBy(clusters, ({ version, reason, until }) => `${version} ${until} ${reason}`);
  const entries = groups.map((group, index) => {
    const [first] = group;
    const names = formatNames(
      group.map(({ name }) => name),
      wide,
    );
    const reason = formatReason(first, now);
    const line = `${names}${first.version ? ` at ${first.version}` : ''}${reason && `: ${reason}`}`;
    const detailed = wide ? group : group.slice(0, index < MAX_DETAILS ? 1 : 0);
    const details = detailed.flatMap(({ name, detail }) =>
      detail ? [withStyle('dim', indentText(group.length > 1 ? `On ${name}:\n${detail}` : detail, 6))] : [],
    );
    return [indentText(line, 2), ...details];
  });
  return truncateEntries(entries, wide);
}

export function formatNextStep(
  name: string,
  { phase, awaitingApproval, stalled, digest, counts }: RolloutStatus,
): string | undefined {
  const formatCommand = (action: string): string => `fleetstep rollout ${action} ${name}`;
  if (phase === 'Refused') return 'Nothing was written.';
  if (phase === 'Paused') return `To continue: ${formatCommand('resume')}`;
  if (phase === 'Failed' && counts.Failed + counts.RolledBack > 0) {
    return `Once the cause is fixed: ${formatCommand('retry')}`;
  }
  if (awaitingApproval) {
    return `To approve: ${formatCommand('approve')} --stage ${awaitingApproval}${digest ? ` --digest ${digest}` : ''}`;
  }
  if (!stalled || phase === 'Aborted') return undefined;
  return counts.Deferred > 0
    ? `Deferred clusters are caught up when they return. To wait for them: ${formatCommand('wait')} --catch-up`
    : `Once the unverified clusters run their new pods: ${formatCommand('retry')}`;
}
