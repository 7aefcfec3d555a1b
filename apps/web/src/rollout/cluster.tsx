import type { ReactNode } from 'react';
import type { ClusterStatus, HopResult } from '#model';
import { formatDuration } from '#model/core';
import { formatDateTime, toSentenceCase } from '../format.js';
import { updateParams } from '../router.js';
import { useSession } from '../session/session.js';
import { Dialog } from '../ui/dialog.js';
import { PhaseBadge, PHASE_TONES, UntilTime } from '../ui/indicators.js';

function formatHopDuration({ startedAt, endedAt }: HopResult): string {
  return formatDuration(Date.parse(endedAt) - Date.parse(startedAt));
}

export function describeHop(hop: HopResult): string {
  return `${hop.to}: ${toSentenceCase(hop.outcome).toLowerCase()} after ${formatHopDuration(hop)}`;
}

export function ClusterDialog({ cluster }: { cluster: ClusterStatus }): ReactNode {
  const { hasPermission } = useSession();
  const { name, phase, version, reason, until, detail, hops } = cluster;
  return (
    <Dialog title={name} onClose={() => updateParams({ cluster: undefined })}>
      <div className="row">
        <PhaseBadge phase={phase} />
        {version && (
          <span className="quiet">
            runs <code>{version}</code>
          </span>
        )}
      </div>
      <p className="prose">
        {reason} {until && <UntilTime time={until} />}
      </p>
      {detail && (
        <pre tabIndex={0} role="region" aria-label="Events and log lines">
          {detail}
        </pre>
      )}
      {PHASE_TONES[phase] === 'bad' && !hasPermission('inspect') && (
        <p className="quiet small">Events and pod logs are shown to the role operator.</p>
      )}
      {hops.map((hop, index) => (
        <div key={index} className="entry">
          <div className="spread wraps">
            <div className="row">
              <code>
                {hop.from ?? 'install'} → {hop.to}
              </code>
              <PhaseBadge phase={hop.outcome} />
            </div>
            <span className="quiet small">
              {hop.parts.join() !== 'main' && `${hop.parts.join(', ')} · `}
              {formatDateTime(hop.startedAt)} · {formatHopDuration(hop)}
            </span>
          </div>
          {hop.reason && !reason.includes(hop.reason) && <p className="prose small">{hop.reason}</p>}
        </div>
      ))}
    </Dialog>
  );
}
