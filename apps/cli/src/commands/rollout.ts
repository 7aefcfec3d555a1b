import type { ApprovalRequest, RolloutAction, RolloutStatus, RolloutView } from '#model';
import {
  toFlagError,
  renderPhaseLine,
  renderStatus,
  parseTimeoutFlag,
  type RolloutWithClusters,
} from '#presentation';
import { connectToHub } from '../hub-client.js';
import { EXIT } from '../exit-codes.js';
import { watchRollout, getExitCode } from '../watch-rollout.js';
import { withClusters } from '../rollout-lookup.js';
import { printOutput, isStructuredOutput, type OutputOptions } from '../output.js';
import { renderCsvReport, renderMarkdownReport, buildReport } from '../render/report.js';

async function fetchRolloutWithClusters(name: string): Promise<RolloutWithClusters> {
  const hub = connectToHub();
  return withClusters(hub, await hub.get('Rollout', name));
}

export async function status(name: string, options: OutputOptions): Promise<void> {
  const rollout = await fetchRolloutWithClusters(name);
  await printOutput(options, rollout, () =>
    renderStatus(rollout, { wide: options.output === 'wide', now: Date.now() }),
  );
}

export async function waitForRollout(
  name: string,
  options: OutputOptions & { timeout?: string; catchUp?: true },
): Promise<number> {
  const timeoutMs = parseTimeoutFlag(options.timeout);
  const hub = connectToHub();
  return watchRollout(hub, await hub.get('Rollout', name), options, {
    timeoutMs,
    resolveExitCode: options.catchUp && getCatchUpExitCode,
  });
}

function getCatchUpExitCode(status: RolloutStatus): number | undefined {
  return getExitCode({ ...status, stalled: status.stalled && status.counts.Deferred === 0 });
}

export async function rollBackRollout(
  name: string,
  options: OutputOptions & { timeout?: string; detach?: true },
): Promise<number> {
  const timeoutMs = parseTimeoutFlag(options.timeout);
  const hub = connectToHub();
  const rollout = await hub.controlRollout(name, 'rollback');
  if (!options.detach)
    return watchRollout(hub, rollout, options, { timeoutMs, resolveExitCode: getRollbackExitCode });
  await printActionResult(
    rollout,
    `Rolling back each cluster's last hop. To follow it: fleetstep rollout wait ${name}`,
    options,
  );
  return EXIT.done;
}

/** A rolled-back rollout ends as `Aborted`, which is success for this command. */
function getRollbackExitCode(status: RolloutStatus): number | undefined {
  if (status.phase !== 'Aborted') return getExitCode(status);
  if (status.counts.Failed > 0) return EXIT.failed;
  return status.counts.Unverified > 0 ? EXIT.unfinished : EXIT.done;
}

export async function printReport(name: string, options: OutputOptions): Promise<void> {
  const rolloutReport = buildReport(await fetchRolloutWithClusters(name));
  if (isStructuredOutput(options)) await printOutput(options, rolloutReport);
  else
    process.stdout.write(
      options.output === 'csv' ? renderCsvReport(rolloutReport) : renderMarkdownReport(rolloutReport),
    );
}

export async function approveStage(name: string, options: OutputOptions & ApprovalRequest): Promise<void> {
  const rollout = await connectToHub()
    .approveRollout(name, { stage: options.stage, digest: options.digest })
    .catch((error: unknown) => {
      throw toFlagError(error, {});
    });
  await printActionResult(
    rollout,
    `Stage ${options.stage ?? rollout.status.approvals.at(-1)?.stage} is approved.`,
    options,
  );
}

const ACTION_MESSAGES: Record<Exclude<RolloutAction, 'rollback'>, (name: string) => string> = {
  pause: (name) => `No more hops start; running ones finish. To continue: fleetstep rollout resume ${name}`,
  resume: (name) => `Resumed. To follow it: fleetstep rollout wait ${name}`,
  retry: (name) => `Retrying. To follow it: fleetstep rollout wait ${name}`,
  abort: () => 'Aborted: no more hops start; running ones finish.',
};

export function createActionHandler(
  action: keyof typeof ACTION_MESSAGES,
): (name: string, options: OutputOptions) => Promise<void> {
  return async (name, options) =>
    printActionResult(
      await connectToHub().controlRollout(name, action),
      ACTION_MESSAGES[action](name),
      options,
    );
}

async function printActionResult(rollout: RolloutView, text: string, options: OutputOptions): Promise<void> {
  const document = isStructuredOutput(options) ? await withClusters(connectToHub(), rollout) : undefined;
  await printOutput(options, document, () => [
    renderPhaseLine(rollout.metadata.name, rollout.status, Date.now()),
    text,
  ]);
}
