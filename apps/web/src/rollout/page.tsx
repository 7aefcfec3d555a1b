import { useQuery } from '@tanstack/react-query';
import { useMemo, type ReactNode } from 'react';
import type { ClusterStatus, Plan, RolloutStatus } from '#model';
import { formatDuration, groupBy, formatTargetName } from '#model/core';
import { formatCount, formatNumber, toSentenceCase } from '../format.js';
import { Refusals } from '../plan/view.js';
import { updateParams, useRoute } from '../router.js';
import { useSession } from '../session/session.js';
import { TextField } from '../ui/fields.js';
import {
  QueryFallback,
  EmptyState,
  Notice,
  PageHeader,
  PhaseBadge,
  PHASE_TONES,
  UntilTime,
  RelativeTime,
} from '../ui/indicators.js';
import { Approval, RolloutActions } from './actions.js';
import { ClusterDialog } from './cluster.js';
import { Stage } from './stage.js';
import { PhaseBar, listPhaseCounts, countClusters } from './phase-counts.js';
import { useProgress } from './use-progress.js';

export function RolloutPage({ name }: { name: string }): ReactNode {
  const { hub } = useSession();
  const query = useQuery({
    queryKey: ['rollout', name],
    queryFn: () => hub.get('Rollout', name),
    refetchInterval: 10_000,
  });
  // The stream closes when the rollout ends, and must reopen after a retry or rollback.
  const reconnectKey = `${query.data?.status.endedAt} ${query.errorUpdateCount}`;
  const progress = useProgress(name, reconnectKey);
  const status = progress.status ?? query.data?.status;
  const { data: plan } = useQuery({
    queryKey: ['plan', status?.plan],
    queryFn: () => hub.getPlan(status?.plan ?? ''),
    enabled: status?.digest !== undefined,
    staleTime: Infinity,
  });

  if (!query.data || !status) {
    return (
      <>
        <PageHeader title={name} />
        <QueryFallback query={query} />
      </>
    );
  }
  const { spec } = query.data;
  const duration =
    status.endedAt && formatDuration(Date.parse(status.endedAt) - Date.parse(status.createdAt));
  const lead = (
    <>
      {spec.product} to <code>{formatTargetName(spec.to, status.target)}</code>
      {spec.clusterSelector && ` on ${spec.clusterSelector}`} · started{' '}
      <RelativeTime time={status.createdAt} /> by {status.createdBy}
      {duration && ` · took ${duration}`}
    </>
  );
  const error = progress.error ?? query.error;
  return (
    <>
      <PageHeader
        title={name}
        subtitle={lead}
        titleAddon={
          <span role="status">
            <PhaseBadge phase={status.phase} />
          </span>
        }
      >
        <RolloutActions name={name} status={status} clusters={progress.clusters} onDone={query.refetch} />
      </PageHeader>
      {error && <Notice tone="bad">This page is out of date. {error.message}</Notice>}
      <Approval name={name} status={status} plan={plan} />
      {status.reason && !(status.awaitingApproval && status.phase === 'Waiting') && (
        <Notice tone={PHASE_TONES[status.phase]}>
          {status.reason} {status.until && <UntilTime time={status.until} />}
        </Notice>
      )}
      <Refusals title="Refused" blocked={status.blocked ?? []} />
      {progress.clusters.length > 0 && (
        <ClusterProgress status={status} clusters={progress.clusters} plan={plan} />
      )}
    </>
  );
}

function ClusterProgress(props: {
  status: RolloutStatus;
  clusters: ClusterStatus[];
  plan?: Plan;
}): ReactNode {
  const { status, clusters, plan } = props;
  const { params } = useRoute();
  const [only, name] = [params.get('only'), params.get('name') ?? ''];
  const stepsByCluster = useMemo(
    () =>
      new Map(
        groupBy(plan?.steps ?? [], ({ cluster }) => cluster).map((clusterSteps) => [
          clusterSteps[0].cluster,
          clusterSteps,
        ]),
      ),
    [plan],
  );
  const getStageIndex = ([{ stage }]: [ClusterStatus, ...ClusterStatus[]]): number =>
    plan?.stages.findIndex((item) => item.name === stage) ?? 0;
  const searchText = name.trim().toLowerCase();
  const stages = groupBy(clusters, ({ stage }) => stage)
    .sort((a, b) => getStageIndex(a) - getStageIndex(b))
    .map((all) => ({
      name: all[0].stage,
      all,
      shown: all.filter((item) => (!only || item.phase === only) && item.name.includes(searchText)),
    }))
    .filter(({ shown }) => shown.length > 0);
  const opened = clusters.find((item) => item.name === params.get('cluster'));

  return (
    <>
      <section className="card stack" aria-label="Progress">
        <p>
          <b className="figure">{formatNumber(status.counts.Succeeded)}</b>{' '}
          <span className="quiet">of {formatCount(countClusters(status.counts), 'cluster')} done</span>
        </p>
        <PhaseBar counts={status.counts} />
        <div className="spread wraps">
          <div className="row">
            {listPhaseCounts(status.counts).map(({ phase, amount }) => (
              <button
                key={phase}
                className={`chip ${PHASE_TONES[phase]}`}
                aria-pressed={only === phase}
                onClick={() => updateParams({ only: only === phase ? undefined : phase })}
              >
                {toSentenceCase(phase)} <b>{formatNumber(amount)}</b>
              </button>
            ))}
          </div>
          {(clusters.length > 10 || name) && (
            <div className="finder">
              <TextField
                label="Find"
                type="search"
                placeholder="Cluster name"
                value={name}
                onChange={(value) => updateParams({ name: value })}
              />
            </div>
          )}
        </div>
      </section>
      {stages.map((stage) => (
        <Stage
          key={stage.name}
          {...stage}
          planned={plan?.stages.find((item) => item.name === stage.name)}
          approval={status.approvals.find((item) => item.stage === stage.name)}
          stepsByCluster={stepsByCluster}
        />
      ))}
      {stages.length === 0 && (
        <EmptyState title="No cluster matches">
          <button className="link" onClick={() => updateParams({ only: undefined, name: undefined })}>
            Clear the filters
          </button>
        </EmptyState>
      )}
      {opened && <ClusterDialog cluster={opened} />}
    </>
  );
}
