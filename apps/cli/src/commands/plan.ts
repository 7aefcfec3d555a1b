import type { HubClient } from '#client';
import type { Plan, PlanRequest } from '#model';
import { hasCheckedNoCluster } from '#model/core';
import {
  ROLLOUT_FLAG_NAMES,
  toFlagError,
  renderPlan,
  renderPlanMarkdown,
  formatRoundedDuration,
  type StyledLine,
} from '#presentation';
import { connectToHub } from '../hub-client.js';
import { ExitError, EXIT } from '../exit-codes.js';
import { printOutput, type OutputOptions } from '../output.js';
import { renderDiffs } from '../render/diff.js';
import { buildRolloutFromFlags, type RolloutFlags } from '../rollout-flags.js';
import { openLiveDisplay } from '../live-display.js';

export interface PlanOptions extends RolloutFlags, OutputOptions {
  diff?: true;
}

export async function runPlan(product: string | undefined, options: PlanOptions): Promise<number> {
  const { spec } = await buildRolloutFromFlags(product, options);
  const plan = await requestPlan(connectToHub(), { spec, diff: options.diff });
  if (options.output === 'markdown' || options.output === 'md')
    process.stdout.write(renderPlanMarkdown(plan, options.diff && renderDiffs(plan, true).slice(1)));
  else await printOutput(options, plan, () => renderPlanOutput(plan, options));
  if (plan.phase === 'Refused') return EXIT.refused;
  return hasCheckedNoCluster(plan) ? EXIT.unfinished : EXIT.done;
}

const SLOW_PLAN_NOTICE_MS = 30_000;

/** Returns a plan in the phase `Ready` or `Refused`. */
export async function requestPlan(hub: HubClient, request: PlanRequest, signal?: AbortSignal): Promise<Plan> {
  const start = Date.now();
  const display = openLiveDisplay(process.stderr, () => [
    `Reading and checking the clusters… ${formatRoundedDuration(Date.now() - start)}`,
  ]);
  const noticeTimer = setTimeout(
    () =>
      display.log([
        'Still planning. A large fleet takes a while, and a hub with --no-worker needs "fleetstep worker".',
      ]),
    SLOW_PLAN_NOTICE_MS,
  );
  try {
    const plan = await hub.createPlan(request, {
      signal,
      onDisconnect: (error) => display.log([`${error.message} Trying again…`]),
    });
    if (plan.phase === 'Failed')
      throw new ExitError(EXIT.failed, `Planning failed, and nothing was written. ${plan.error}`);
    return plan;
  } catch (error) {
    if (signal?.aborted)
      throw new ExitError(EXIT.unfinished, '--timeout elapsed during planning. Nothing was written.');
    throw toFlagError(error, ROLLOUT_FLAG_NAMES);
  } finally {
    clearTimeout(noticeTimer);
    display.close();
  }
}

export function renderPlanOutput(plan: Plan, { diff, output }: PlanOptions): StyledLine[] {
  const wide = output === 'wide';
  const diffs = diff ? renderDiffs(plan, wide) : [];
  return [
    ...diffs.slice(1),
    ...(diffs.length > 0 ? [''] : []),
    ...renderPlan(plan, { wide, now: Date.now() }),
  ];
}
