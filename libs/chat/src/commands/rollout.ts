import { approvalRequestSchema, type ApprovalRequest, type RolloutAction, type RolloutStatus } from '#model';
import { redactLiveValues } from '#notifications';
import { formatPhaseCounts, renderStatus, renderTable } from '#presentation';
import type { CommandContext } from '../command-context.js';
import type { ChatResponse } from '../response.js';
import { validateArguments, validateName, readAllPages } from './validate-arguments.js';

export const ROLLOUT_ACTIONS: Record<RolloutAction, { description: string; done: string }> = {
  pause: { description: 'start no more hops; running ones finish', done: 'is paused; running hops finish' },
  resume: { description: 'continue after a pause', done: 'is resumed' },
  abort: { description: 'end it permanently; running hops finish', done: 'is aborted; running hops finish' },
  retry: { description: 'plan its failed clusters again', done: 'is being retried' },
  rollback: { description: "roll back each cluster's last hop", done: 'is being rolled back' },
};

export async function handleRolloutAction(
  { session }: CommandContext,
  name: string,
  action: RolloutAction,
): Promise<ChatResponse> {
  await session.rollouts.applyAction(validateName(name), action);
  return { title: `Rollout ${name} ${ROLLOUT_ACTIONS[action].done}.`, isPublic: true };
}

export async function handleApprove(
  { session }: CommandContext,
  name: string,
  flags: ApprovalRequest,
): Promise<ChatResponse> {
  const request = validateArguments(approvalRequestSchema, flags, {}, 0);
  const view = await session.rollouts.approve(validateName(name), request);
  const stage = request.stage ?? view.status.approvals.at(-1)?.stage;
  return { title: `Stage ${stage} of rollout ${name} is approved.`, isPublic: true };
}

/** The command includes the digest, so it approves only the plan that was shown. */
export function buildApprovalButton(
  name: string,
  { awaitingApproval: stage, digest }: RolloutStatus,
): ChatResponse['button'] {
  if (stage === undefined) return undefined;
  return { label: `Approve stage ${stage}`, command: `approve ${name} --stage ${stage} --digest ${digest}` };
}

export async function handleStatus(
  { session: { rollouts } }: CommandContext,
  name: string | undefined,
): Promise<ChatResponse> {
  if (name === undefined) {
    const rows = (await readAllPages((page) => rollouts.list(page)))
      .filter((view) => !view.status.endedAt)
      .map((view) => [view.metadata.name, view.status.phase, formatPhaseCounts(view.status.counts)]);
    if (rows.length === 0) return { title: 'No rollout is active.' };
    return { title: 'Active rollouts', lines: renderTable([['NAME', 'PHASE', 'CLUSTERS'], ...rows]) };
  }
  const view = await rollouts.get(validateName(name));
  const clusters = await readAllPages((page) => rollouts.listClusters(name, page));
  const viewWithClusters = { ...view, status: redactLiveValues({ ...view.status, clusters }) };
  return {
    title: `Status of rollout ${name}`,
    lines: renderStatus(viewWithClusters, { wide: false, now: Date.now() }),
    button: buildApprovalButton(name, view.status),
  };
}
