import { useQuery } from '@tanstack/react-query';
import { useState, type ReactNode } from 'react';
import type { WindowView } from '#model';
import { formatDateTime } from '../format.js';
import { useSession } from '../session/session.js';
import { paginateItems } from '../ui/lists.js';
import {
  QueryFallback,
  Badge,
  EmptyState,
  ErrorNotice,
  Notice,
  PageHeader,
  UntilTime,
  RelativeTime,
} from '../ui/indicators.js';
import { Calendar } from './calendar.js';
import { FreezeDialog, UnfreezeDialog } from './freeze.js';

const EXAMPLE = `apiVersion: fleetstep/v1
kind: Window
metadata: { name: weekend-nights }
spec: { days: [sat, sun], start: "22:00", end: "04:00" }`;

export function WindowsPage(): ReactNode {
  const { hub, hasPermission } = useSession();
  const query = useQuery({
    queryKey: ['windows'],
    queryFn: () => hub.list('Window'),
    refetchInterval: 10_000,
  });
  const [freezing, setFreezing] = useState(false);
  const [lifting, setLifting] = useState<string>();
  const windows = query.data;
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  return (
    <>
      <PageHeader title="Windows" subtitle={`When hops may start. Times are in your time zone, ${zone}.`}>
        {hasPermission('freeze') && (
          <button className="danger" onClick={() => setFreezing(true)}>
            Freeze…
          </button>
        )}
      </PageHeader>
      {windows ? <ErrorNotice error={query.error} /> : <QueryFallback query={query} />}
      {windows
        ?.filter(({ spec, status }) => spec.freeze && status.open)
        .map(({ metadata: { name }, spec, status }) => (
          <Notice
            key={name}
            tone="bad"
            action={
              hasPermission('administer') &&
              !status.next[0]?.end && (
                <button aria-label={`Lift ${name}`} onClick={() => setLifting(name)}>
                  Lift
                </button>
              )
            }
          >
            <b>{name}</b> freezes {spec.clusterSelector || 'every cluster'}
            {spec.reason ? `: ${spec.reason}` : '.'}
          </Notice>
        ))}
      {windows?.length === 0 && (
        <EmptyState title="No windows: upgrades may start at any time" command={EXAMPLE}>
          To restrict them to maintenance hours, pass a file like this to <code>fleetstep apply -f</code>.
        </EmptyState>
      )}
      {windows && windows.length > 0 && (
        <>
          <Calendar windows={windows} />
          <WindowTable windows={windows} />
        </>
      )}
      {freezing && <FreezeDialog onClose={() => setFreezing(false)} />}
      {lifting && <UnfreezeDialog name={lifting} onClose={() => setLifting(undefined)} />}
    </>
  );
}

function WindowTable({ windows }: { windows: WindowView[] }): ReactNode {
  const [page, onPageChange] = useState(1);
  const [visibleWindows, pager] = paginateItems(windows, { page, size: 25, onPageChange });
  return (
    <div className="card flush">
      <table className="cards">
        <thead>
          <tr>
            <th scope="col">Window</th>
            <th scope="col">Clusters</th>
            <th scope="col">Now</th>
          </tr>
        </thead>
        <tbody>
          {visibleWindows.map((window) => (
            <tr key={window.metadata.name}>
              <th scope="row" className="name">
                {window.metadata.name}
              </th>
              <td>
                {window.spec.clusterSelector ? <code>{window.spec.clusterSelector}</code> : 'All clusters'}
              </td>
              <td>
                <WindowState {...window} />
              </td>
            </tr>
          ))}
        </tbody>
      </table>
      {pager}
    </div>
  );
}

function WindowState({
  spec: { freeze },
  status: {
    open,
    next: [span],
  },
}: WindowView): ReactNode {
  if (!span) return <Badge tone="idle">Ended</Badge>;
  return (
    <div className="row">
      {open ? (
        <Badge tone={freeze ? 'bad' : 'good'}>{freeze ? 'Frozen' : 'Open'}</Badge>
      ) : (
        <Badge tone="idle">{freeze ? 'Freeze scheduled' : 'Closed'}</Badge>
      )}
      <span className="quiet small">
        {open && (span.end ? <UntilTime time={span.end} /> : 'with no end')}
        {!open && (
          <>
            {freeze ? 'begins' : 'opens'} {formatDateTime(span.start)} (<RelativeTime time={span.start} />)
          </>
        )}
      </span>
    </div>
  );
}
