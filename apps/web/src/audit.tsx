import { keepPreviousData, useInfiniteQuery } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import type { AuditEntry } from '#model';
import { formatDateTime } from './format.js';
import { updateParams, useRoute } from './router.js';
import { useSession } from './session/session.js';
import { SelectField, TextField } from './ui/fields.js';
import { QueryFallback, Badge, EmptyState, ErrorNotice, PageHeader } from './ui/indicators.js';

const FILTERS = {
  who: ['Who', 'A token or a user'],
  action: ['Action', 'rollout, or rollout.approve'],
  target: ['Target', 'A name'],
};

export function AuditPage(): ReactNode {
  const { hasPermission } = useSession();
  return (
    <>
      <PageHeader title="Audit" subtitle="Every change and every denial, the newest first." />
      {hasPermission('administer') ? (
        <AuditLog />
      ) : (
        <EmptyState title="The audit log is for admins with no selector" />
      )}
    </>
  );
}

function AuditLog(): ReactNode {
  const { hub } = useSession();
  const { params } = useRoute();
  const getParam = (name: string): string | undefined => params.get(name)?.trim() || undefined;
  const filter = {
    who: getParam('who'),
    action: getParam('action'),
    target: getParam('target'),
    outcome: (['done', 'denied'] as const).find((item) => item === getParam('outcome')),
  };
  const query = useInfiniteQuery({
    queryKey: ['audit', filter],
    queryFn: ({ pageParam }) => hub.listAuditEntries({ ...filter, limit: 50, continue: pageParam }),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (page) => page.continue,
    placeholderData: keepPreviousData,
  });
  const entries = query.data?.pages.flatMap(({ items }) => items);
  return (
    <>
      <div className="fields" role="search">
        {Object.entries(FILTERS).map(([name, [label = '', placeholder]]) => (
          <TextField
            key={name}
            {...{ label, placeholder }}
            value={params.get(name) ?? ''}
            onChange={(value) => updateParams({ [name]: value })}
          />
        ))}
        <SelectField
          label="Outcome"
          value={filter.outcome ?? ''}
          options={[
            ['', 'Any'],
            ['done', 'Done'],
            ['denied', 'Denied'],
          ]}
          onChange={(outcome) => updateParams({ outcome })}
        />
      </div>
      {entries ? <ErrorNotice error={query.error} /> : <QueryFallback query={query} />}
      {entries?.length === 0 && !query.hasNextPage && (
        <EmptyState title="No entries">A filter must match the whole name.</EmptyState>
      )}
      {entries && entries.length > 0 && <AuditTable entries={entries} />}
      {query.hasNextPage && (
        <div className="row">
          <button disabled={query.isFetching} onClick={() => query.fetchNextPage()}>
            Show older entries
          </button>
        </div>
      )}
    </>
  );
}

function AuditTable({ entries }: { entries: AuditEntry[] }): ReactNode {
  return (
    <div className="card flush">
      <table className="cards audit">
        <thead>
          <tr>
            {['Action', 'Who', 'When'].map((column) => (
              <th key={column} scope="col">
                {column}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {entries.map(({ at, who, user, role, via, from, action, target, outcome, detail }, index) => (
            <tr key={index}>
              <th scope="row">
                <div className="row">
                  <code>{action}</code>
                  <span className="name">{target}</span>
                  {outcome === 'denied' && <Badge tone="bad">Denied</Badge>}
                </div>
                <div className="quiet small prose">{detail}</div>
              </th>
              <td>
                {user && user !== who ? `${user} (${who})` : who}
                <div className="quiet small">{[role, via, from].filter(Boolean).join(' · ')}</div>
              </td>
              <td className="quiet small">
                <time dateTime={at}>{formatDateTime(at)}</time>
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
