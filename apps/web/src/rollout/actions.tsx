import { useMutation } from '@tanstack/react-query';
import { useState, type ReactNode } from 'react';
import type { ClusterStatus, Plan, RolloutAction, RolloutStatus } from '#model';
import { describeStage, UpgradePaths } from '../plan/view.js';
import { useSession } from '../session/session.js';
import { ConfirmDialog } from '../ui/dialog.js';
import { ErrorNotice, Notice } from '../ui/indicators.js';

const ACTIONS: Record<RolloutAction, { verb: string; effect?: string; danger?: boolean }> = {
  pause: { verb: 'Pause' },
  resume: { verb: 'Resume' },
  retry: {
    verb: 'Retry',
    effect: 'Every cluster that is not done is read and planned again, and the rollout continues.',
  },
  rollback: {
    verb: 'Roll back',
    effect:
      'Each cluster’s last hop is rolled back, unless a later rollout has modified the cluster. Windows do not block a rollback.',
    danger: true,
  },
  abort: {
    verb: 'Abort',
    effect: 'Hops that are running finish, and no more start. Nothing is rolled back.',
    danger: true,
  },
};

function listAvailableActions(
  { phase, endedAt, counts }: RolloutStatus,
  clusters: ClusterStatus[],
): RolloutAction[] {
  const { Failed, RolledBack, Blocked, Unverified, Deferred, Pending, Upgrading } = counts;
  const unfinished = Failed + RolledBack + Blocked + Unverified + (endedAt ? Deferred + Pending : 0);
  const isAvailable: Record<RolloutAction, boolean> = {
    pause: !endedAt && phase !== 'Paused',
    resume: phase === 'Paused',
    retry: unfinished > 0,
    rollback:
      Upgrading > 0 || clusters.some(({ hops }) => hops.some(({ outcome }) => outcome !== 'RolledBack')),
    abort: !endedAt,
  };
  return (Object.keys(ACTIONS) as RolloutAction[]).filter((action) => isAvailable[action]);
}

interface RolloutProps {
  name: string;
  status: RolloutStatus;
}

export function RolloutActions(
  props: RolloutProps & { clusters: ClusterStatus[]; onDone(): Promise<unknown> },
): ReactNode {
  const { hub, hasPermission } = useSession();
  const [pending, setPending] = useState<RolloutAction>();
  const runAction = (action: RolloutAction): Promise<unknown> =>
    hub.controlRollout(props.name, action).then(() => props.onDone());
  const actionMutation = useMutation({ mutationFn: runAction });
  return (
    <>
      {listAvailableActions(props.status, props.clusters)
        .filter((action) => hasPermission(action === 'pause' ? 'pause' : 'steer'))
        .map((action) => (
          <button
            key={action}
            disabled={actionMutation.isPending}
            onClick={() => (ACTIONS[action].effect ? setPending(action) : actionMutation.mutate(action))}
          >
            {ACTIONS[action].verb}
          </button>
        ))}
      <ErrorNotice error={actionMutation.error} />
      {pending && (
        <ConfirmDialog
          {...ACTIONS[pending]}
          title={`${ACTIONS[pending].verb} ${props.name}?`}
          onConfirm={() => runAction(pending)}
          onClose={() => setPending(undefined)}
        >
          <p>{ACTIONS[pending].effect}</p>
        </ConfirmDialog>
      )}
    </>
  );
}

export function Approval({ name, status, plan }: RolloutProps & { plan?: Plan }): ReactNode {
  const { hub, hasPermission } = useSession();
  // Captured when the dialog opens, so that the click cannot approve a later stage if the rollout advances.
  const [pending, setPending] = useState<{ stage: string; digest?: string }>();
  const { awaitingApproval: stage, digest } = status;
  const planned = plan?.stages.find((item) => item.name === pending?.stage);
  return (
    <>
      {stage && (
        <Notice
          tone="warn"
          action={
            hasPermission('approve') && (
              <button className="primary" onClick={() => setPending({ stage, digest })}>
                Review and approve
              </button>
            )
          }
        >
          Stage <b>{stage}</b> is waiting for approval
          {!hasPermission('approve') && ' by someone with the role approver'}.
        </Notice>
      )}
      {pending && (
        <ConfirmDialog
          title={`Approve stage ${pending.stage}?`}
          verb="Approve"
          onConfirm={() => hub.approveRollout(name, pending)}
          onClose={() => setPending(undefined)}
        >
          {plan && planned && (
            <>
              <p>
                {plan.product} to <code>{plan.target}</code> ·{' '}
                {describeStage({ ...planned, approval: false })}
              </p>
              <UpgradePaths plan={plan} stage={pending.stage} />
            </>
          )}
          <p className="quiet small">
            It counts for this stage of this plan only: <code>{pending.digest}</code>
          </p>
        </ConfirmDialog>
      )}
    </>
  );
}
