import { useEffect, useState, type ReactNode } from 'react';
import type { ClusterPhase, RolloutPhase } from '#model';
import { formatRelativeTime, formatDateTime, toSentenceCase } from '../format.js';

export type StatusVariant = 'good' | 'fair' | 'warn' | 'bad' | 'busy' | 'idle';

export const PHASE_TONES: Record<ClusterPhase | RolloutPhase, StatusVariant> = {
  Succeeded: 'good',
  Failed: 'bad',
  RolledBack: 'bad',
  Blocked: 'bad',
  Refused: 'bad',
  Unverified: 'warn',
  Deferred: 'warn',
  Waiting: 'warn',
  Paused: 'warn',
  Upgrading: 'busy',
  Running: 'busy',
  Planning: 'busy',
  Pending: 'idle',
  Skipped: 'idle',
  Aborted: 'idle',
};

export function Logo(): ReactNode {
  return <img src="assets/icon.svg" width="26" height="26" alt="" />;
}

export function Badge({ tone, children }: { tone: StatusVariant; children: ReactNode }): ReactNode {
  return <span className={`badge ${tone}`}>{children}</span>;
}

export function PhaseBadge({ phase }: { phase: ClusterPhase | RolloutPhase }): ReactNode {
  return <Badge tone={PHASE_TONES[phase]}>{toSentenceCase(phase)}</Badge>;
}

export function Notice(props: { tone: StatusVariant; action?: ReactNode; children: ReactNode }): ReactNode {
  return (
    <div className={`notice ${props.tone}`} role={props.tone === 'bad' ? 'alert' : 'status'}>
      <div>{props.children}</div>
      {props.action}
    </div>
  );
}

export function ErrorNotice({ error }: { error: Error | null }): ReactNode {
  return error && <Notice tone="bad">{error.message}</Notice>;
}

/** Shows a loading state, or the error of `query` with a retry button. */
export function QueryFallback({ query }: { query: { error: Error | null; refetch(): unknown } }): ReactNode {
  if (!query.error) {
    return (
      <p className="loading" role="status">
        Loading…
      </p>
    );
  }
  return (
    <Notice tone="bad" action={<button onClick={() => query.refetch()}>Try again</button>}>
      {query.error.message}
    </Notice>
  );
}

export function PageHeader(props: {
  title: string;
  titleAddon?: ReactNode;
  subtitle?: ReactNode;
  children?: ReactNode;
}): ReactNode {
  return (
    <div className="page-head">
      <title>{`${props.title} · fleetstep`}</title>
      <div>
        <div className="row">
          <h1>{props.title}</h1>
          {props.titleAddon}
        </div>
        {props.subtitle && <p className="quiet">{props.subtitle}</p>}
      </div>
      <div className="row">{props.children}</div>
    </div>
  );
}

export function EmptyState(props: { title: string; command?: string; children?: ReactNode }): ReactNode {
  return (
    <div className="card empty">
      <h2>{props.title}</h2>
      {props.children && <p className="quiet">{props.children}</p>}
      {props.command && <pre>{props.command}</pre>}
    </div>
  );
}

/** A stacked bar. It is hidden from screen readers, because the same counts always appear as text. */
export function StackedBar({ parts }: { parts: { tone: StatusVariant; amount: number }[] }): ReactNode {
  return (
    <div className="bar" aria-hidden>
      {parts.map(
        ({ tone, amount }, index) =>
          amount > 0 && <span key={index} className={tone} style={{ flexGrow: amount }} />,
      )}
    </div>
  );
}

export function useNow(intervalMs = 20_000): number {
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => tick(Date.now()), intervalMs);
    return () => clearInterval(timer);
  }, [intervalMs]);
  return Date.now();
}

export function RelativeTime({ time }: { time: string }): ReactNode {
  return (
    <time dateTime={time} title={formatDateTime(time)}>
      {formatRelativeTime(time, useNow())}
    </time>
  );
}

export function UntilTime({ time }: { time: string }): ReactNode {
  return (
    <>
      until {formatDateTime(time)} (<RelativeTime time={time} />)
    </>
  );
}
