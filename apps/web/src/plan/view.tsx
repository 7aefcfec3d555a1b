import { Fragment, useMemo, type ReactNode } from 'react';
import type { Plan, PlanStage } from '#model';
import {
  formatHop,
  groupUpgradePaths,
  listStepTexts,
  mergeAcrossClusters,
  summarizePlan,
  summarizeStage,
} from '#presentation/view-models';
import { formatCount, formatDateTime } from '../format.js';
import { Collapsible, NameTags, TruncatedList } from '../ui/lists.js';
import { Badge, Notice, type StatusVariant } from '../ui/indicators.js';
import { Diffs } from './diff.js';

interface PlanMessage {
  cluster: string;
  reason: string;
  code?: string;
}

export function formatPlanHeadline(plan: Plan): string {
  const summary = summarizePlan(plan, formatCount).replace(/^./, (letter) => letter.toUpperCase());
  return plan.phase === 'Ready' && plan.steps.length > 0 ? `${summary}, to ${plan.target}.` : `${summary}.`;
}

export function describeStage(stage: PlanStage): string {
  return summarizeStage(stage, formatCount).join(' · ');
}

export function PlanView({ plan, children }: { plan: Plan; children: ReactNode }): ReactNode {
  const { steps } = plan;
  const listStepMessages = (getTexts: Parameters<typeof listStepTexts>[1]): PlanMessage[] =>
    listStepTexts(steps, getTexts).map(({ step, text }) => ({
      cluster: step.cluster,
      reason: `${formatHop(step)}: ${text}`,
    }));
  return (
    <>
      {plan.error && <Notice tone="bad">{plan.error}</Notice>}
      <Refusals
        blocked={plan.blocked}
        title={plan.phase === 'Refused' ? 'Refused' : 'Blocked, and left out'}
      />
      <MessageSection
        title="Cannot be rolled back"
        tone="warn"
        messages={listStepMessages((step) => step.irreversible)}
      />
      <MessageSection
        title="Removed once the hop is healthy"
        tone="warn"
        messages={listStepMessages((step) => step.removals)}
      />
      <MessageSection title="Accepted risks" tone="warn" messages={plan.accepted.map(toPlanMessage)} />
      <MessageSection title="Warnings" tone="warn" messages={plan.warnings.map(toPlanMessage)} />
      <MessageSection title="Deferred until they are reachable" tone="warn" messages={plan.deferred} />
      <MessageSection title="Blocked by a freeze" tone="warn" messages={plan.frozen ?? []} />
      {steps.length > 0 && (
        <section className="card stack">
          <div className="spread">
            <h2>Paths</h2>
            {plan.estimatedEnd && (
              <span className="quiet small">Should end by {formatDateTime(plan.estimatedEnd)}</span>
            )}
          </div>
          {plan.stages
            .filter(({ name }) => steps.some(({ stage }) => stage === name))
            .map((stage) => (
              <div key={stage.name} className="entry">
                <div className="row">
                  <h3>Stage {stage.name}</h3>
                  <span className="quiet small">{describeStage(stage)}</span>
                </div>
                <UpgradePaths plan={plan} stage={stage.name} />
              </div>
            ))}
        </section>
      )}
      <MessageSection title="Notes" messages={listStepMessages((step) => step.notes)} />
      <MessageSection
        title="Waiting for a window"
        messages={plan.openings.map(({ cluster, at }) => ({
          cluster,
          reason: `Opens ${formatDateTime(at)}`,
        }))}
      />
      <Diffs plan={plan} />
      {plan.upToDate.length + plan.skipped.length > 0 && (
        <section className="card">
          <Collapsible
            summary={`${formatCount(plan.upToDate.length + plan.skipped.length, 'cluster')} with nothing to do`}
          >
            <GroupedMessages
              messages={[
                ...plan.upToDate.map(({ cluster, version }) => ({ cluster, reason: `Runs ${version}` })),
                ...plan.skipped,
              ]}
            />
          </Collapsible>
        </section>
      )}
      {children}
    </>
  );
}

export function UpgradePaths({ plan, stage }: { plan: Plan; stage: string }): ReactNode {
  const groups = useMemo(
    () => groupUpgradePaths(plan.steps.filter((step) => step.stage === stage)),
    [plan, stage],
  );
  return (
    <TruncatedList items={groups} initialCount={8}>
      {({ clusters, paths }) => (
        <div key={clusters[0]} className="route">
          <div>
            {paths.map(({ parts, hops }) => (
              <div key={parts[0]} className="path">
                {parts.join() !== 'main' && <span className="quiet small">{parts.join(', ')}</span>}
                <code>{hops[0].from ?? 'install'}</code>
                {hops.map(({ to, irreversible }) => (
                  <Fragment key={to}>
                    <span className="quiet">→</span>
                    <code className={`hop ${irreversible ? 'warn' : 'busy'}`}>
                      {to}
                      {irreversible && ' (no rollback)'}
                    </code>
                  </Fragment>
                ))}
              </div>
            ))}
          </div>
          <NameTags names={clusters} />
        </div>
      )}
    </TruncatedList>
  );
}

export function Refusals({ blocked, title }: { blocked: Plan['blocked']; title: string }): ReactNode {
  return <MessageSection title={title} tone="bad" messages={blocked.map(toPlanMessage)} />;
}

function toPlanMessage({ cluster, code, message }: Plan['warnings'][number]): PlanMessage {
  return { cluster, code, reason: message };
}

function MessageSection({
  title,
  tone,
  messages,
}: {
  title: string;
  tone?: StatusVariant;
  messages: PlanMessage[];
}): ReactNode {
  if (messages.length === 0) return undefined;
  return (
    <section className={`card stack ${tone ? `edged ${tone}` : ''}`}>
      <h2>{title}</h2>
      <GroupedMessages messages={messages} tone={tone} />
    </section>
  );
}

function GroupedMessages({
  messages,
  tone = 'idle',
}: {
  messages: PlanMessage[];
  tone?: StatusVariant;
}): ReactNode {
  return (
    <TruncatedList items={mergeAcrossClusters(messages, ({ reason }) => reason)} initialCount={5}>
      {({ code, reason, clusters }) => (
        <div key={reason} className="entry">
          <p className="prose">
            {code && <Badge tone={tone}>{code}</Badge>} {reason}
          </p>
          <NameTags names={clusters.filter((name) => name !== '*')} />
        </div>
      )}
    </TruncatedList>
  );
}
