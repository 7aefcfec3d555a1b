import { useQuery } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import type { RolloutView } from '#model';
import { formatTargetName } from '#model/core';
import { formatNumber } from '../format.js';
import { updateParams, buildHref, buildRolloutHref, useRoute } from '../router.js';
import { useSession } from '../session/session.js';
import { paginateItems } from '../ui/lists.js';
import {
  QueryFallback,
  EmptyState,
  ErrorNotice,
  PageHeader,
  PhaseBadge,
  RelativeTime,
} from '../ui/indicators.js';
import { PhaseBar, countClusters } from './phase-counts.js';

/** Sorts active rollouts first, then by newest. */
function compareRollouts({ status: a }: RolloutView, { status: b }: RolloutView): number {
  return Number(Boolean(a.endedAt)) - Number(Boolean(b.endedAt)) || b.createdAt.localeCompare(a.createdAt);
}

export function RolloutsPage(): ReactNode {
  const { hub, hasPermission } = useSession();
  const query = useQuery({
    queryKey: ['rollouts'],
    queryFn: () => hub.list('Rollout'),
    refetchInterval: 5000,
  });
  const [visibleRollouts, pager] = paginateItems(query.data?.toSorted(compareRollouts) ?? [], {
    page: Number(useRoute().params.get('page')),
    size: 25,
    onPageChange: (page) => updateParams({ page: String(page) }),
  });
  return (
    <>
      <PageHeader title="Rollouts">
        {hasPermission('plan') && (
          <a className="button primary" href={buildHref('/new')}>
            New rollout
          </a>
        )}
      </PageHeader>
      {query.data ? <ErrorNotice error={query.error} /> : <QueryFallback query={query} />}
      {query.data?.length === 0 && (
        <EmptyState title="No rollouts yet" command="fleetstep upgrade PRODUCT --to latest">
          A rollout takes clusters to a version, one minor at a time. One that starts anywhere shows here.
        </EmptyState>
      )}
      {visibleRollouts.length > 0 && (
        <div className="card flush">
          <table className="cards">
            <thead>
              <tr>
                {['Rollout', 'State', 'Progress', 'Started'].map((column) => (
                  <th key={column} scope="col">
                    {column}
                  </th>
                ))}
              </tr>
            </thead>
            <tbody>
              {visibleRollouts.map(({ metadata: { name }, spec, status }) => (
                <tr key={name}>
                  <th scope="row">
                    <a className="name" href={buildRolloutHref(name)}>
                      {name}
                    </a>
                    <div className="quiet small">
                      {spec.product} to {formatTargetName(spec.to, status.target)}
                    </div>
                  </th>
                  <td>
                    <PhaseBadge phase={status.phase} />
                    <div className="quiet small clipped">{status.reason}</div>
                  </td>
                  <td className="progress">
                    <PhaseBar counts={status.counts} />
                    <span className="quiet small">
                      {formatNumber(status.counts.Succeeded)} of {formatNumber(countClusters(status.counts))}{' '}
                      done
                    </span>
                  </td>
                  <td className="quiet small">
                    <RelativeTime time={status.createdAt} /> by {status.createdBy}
                  </td>
                </tr>
              ))}
            </tbody>
          </table>
          {pager}
        </div>
      )}
    </>
  );
}
