import { Fragment, useState, type ReactNode } from 'react';
import type { ClusterPhase, ClusterStatus, PlanStage, PlanStep, RolloutStatus } from '#model';
import { formatDuration, groupBy } from '#model/core';
import { formatDateTime, toSentenceCase } from '../format.js';
import { describeStage } from '../plan/view.js';
import { updateParams } from '../router.js';
import { paginateItems } from '../ui/lists.js';
import {
  PhaseBadge,
  PHASE_TONES,
  UntilTime,
  useNow,
  RelativeTime,
  type StatusVariant,
} from '../ui/indicators.js';
import { describeHop } from './cluster.js';
import { PhaseBar } from './phase-counts.js';

/** Phases that need attention come first. */
const PHASE_ORDER: ClusterPhase[] = [
  'Failed',
  'RolledBack',
  'Unverified',
  'Upgrading',
  'Blocked',
  'Deferred',
  'Succeeded',
  'Pending',
  'Skipped',
];

interface StageProps {
  name: string;
  all: ClusterStatus[];
  shown: ClusterStatus[];
  planned?: PlanStage;
  approval?: RolloutStatus['approvals'][number];
  stepsByCluster: ReadonlyMap<string, PlanStep[]>;
}

interface TimeAxis {
  start: number;
  end: number;
}

export function Stage({ name, all, shown, planned, approval, stepsByCluster }: StageProps): ReactNode {
  const [page, onPageChange] = useState(1);
  const sorted = PHASE_ORDER.flatMap((phase) => shown.filter((item) => item.phase === phase));
  const [rows, pager] = paginateItems(sorted, { page, size: 15, onPageChange });
  const counts = Object.fromEntries(
    groupBy(all, ({ phase }) => phase).map((group) => [group[0].phase, group.length]),
  );
  const now = useNow(counts.Upgrading ? 1000 : 60_000);
  const axis = computeTimeAxis(rows, now);
  return (
    <section className="card flush">
      <div className="stage-head">
        <div>
          <h2>Stage {name}</h2>
          <p className="quiet small">
            {planned && describeStage({ ...planned, approval: planned.approval && !approval })}
            {approval && (
              <>
                {' · '}approved by {approval.by} <RelativeTime time={approval.at} />
              </>
            )}
          </p>
        </div>
        <PhaseBar counts={counts} />
      </div>
      <table className="cards stage">
        <thead>
          <tr>
            <th scope="col">Cluster</th>
            <th scope="col">State</th>
            <th scope="col">Path</th>
            <th scope="col">
              Timeline{' '}
              {axis && (
                <span title={`From ${formatDateTime(new Date(axis.start).toISOString())}`}>
                  · {formatDuration(axis.end - axis.start)}
                </span>
              )}
            </th>
          </tr>
        </thead>
        <tbody>
          {rows.map((cluster) => (
            <tr key={cluster.name}>
              <th scope="row">
                <button className="link name" onClick={() => updateParams({ cluster: cluster.name })}>
                  {cluster.name}
                </button>
              </th>
              <td>
                <ClusterState cluster={cluster} />
              </td>
              <td>
                <ClusterPath cluster={cluster} steps={stepsByCluster.get(cluster.name) ?? []} />
              </td>
              <td>{axis && <Timeline cluster={cluster} axis={axis} />}</td>
            </tr>
          ))}
        </tbody>
      </table>
      {pager}
    </section>
  );
}

function ClusterState({ cluster: { name, phase, reason, until } }: { cluster: ClusterStatus }): ReactNode {
  return (
    <>
      <div className="row">
        <PhaseBadge phase={phase} />
        {PHASE_TONES[phase] === 'bad' && (
          <button
            className="link small"
            aria-label={`See why ${name} stopped`}
            onClick={() => updateParams({ cluster: name })}
          >
            See why
          </button>
        )}
      </div>
      {reason !== 'Upgraded' && <div className="quiet small clipped">{reason}</div>}
      {until && (
        <div className="quiet small">
          <UntilTime time={until} />
        </div>
      )}
    </>
  );
}

/** Shows the cluster's past and planned releases, each colored by its last outcome. */
function ClusterPath({ cluster, steps }: { cluster: ClusterStatus; steps: PlanStep[] }): ReactNode {
  const { hops, phase, version } = cluster;
  const releases = [...new Set([...hops, ...steps].map(({ to }) => to))];
  const findOutcome = (release: string): ClusterPhase | undefined =>
    hops.findLast(({ to }) => to === release)?.outcome;
  const running =
    phase === 'Upgrading' ? releases.find((release) => findOutcome(release) !== 'Succeeded') : undefined;
  const first = hops[0] ?? steps[0];
  return (
    <div className="path">
      <code>{first ? (first.from ?? 'install') : version}</code>
      {releases.map((release) => {
        const state = release === running ? 'Upgrading' : (findOutcome(release) ?? 'Pending');
        const tone: StatusVariant = PHASE_TONES[state];
        return (
          <Fragment key={release}>
            <span className="quiet">→</span>
            <code
              className={`hop ${tone} ${state === 'RolledBack' ? 'undone' : ''}`}
              title={toSentenceCase(state)}
            >
              {release}
            </code>
          </Fragment>
        );
      })}
    </div>
  );
}

function computeTimeAxis(clusters: ClusterStatus[], now: number): TimeAxis | undefined {
  const times = clusters.flatMap(({ hops, hopStartedAt }) => [
    ...hops.flatMap(({ startedAt, endedAt }) => [Date.parse(startedAt), Date.parse(endedAt)]),
    ...(hopStartedAt ? [Date.parse(hopStartedAt), now] : []),
  ]);
  return times.length > 0 ? { start: Math.min(...times), end: Math.max(...times) } : undefined;
}

function Timeline({
  cluster: { hops, hopStartedAt },
  axis,
}: {
  cluster: ClusterStatus;
  axis: TimeAxis;
}): ReactNode {
  const toPercentage = (time: number): string => `${(100 * time) / Math.max(1, axis.end - axis.start)}%`;
  const bars = hops.map((hop) => ({
    start: Date.parse(hop.startedAt),
    end: Date.parse(hop.endedAt),
    tone: PHASE_TONES[hop.outcome],
    text: describeHop(hop),
  }));
  if (hopStartedAt)
    bars.push({ start: Date.parse(hopStartedAt), end: axis.end, tone: 'busy', text: 'A hop is running' });
  if (bars.length === 0) return undefined;
  return (
    <div className="timeline" role="img" aria-label={bars.map(({ text }) => text).join('. ')}>
      {bars.map(({ start, end, tone, text }, index) => (
        <span
          key={index}
          className={tone}
          title={text}
          style={{ left: toPercentage(start - axis.start), width: toPercentage(end - start) }}
        />
      ))}
    </div>
  );
}
