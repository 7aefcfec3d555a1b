import type { HubClient } from '#client';
import type { Plan, Rollout, RolloutView } from '#model';
import { generateResourceName, UserError } from '#model/core';
import { ROLLOUT_FLAG_NAMES, toFlagError, renderRefusals, parseTimeoutFlag } from '#presentation';
import { connectToHub } from '../hub-client.js';
import { ExitError, EXIT } from '../exit-codes.js';
import { createTimeoutSignal, watchRollout, type WatchOptions } from '../watch-rollout.js';
import { isRolloutStarted, withClusters } from '../rollout-lookup.js';
import { printOutput, getTextStream, isStructuredOutput, writeLines } from '../output.js';
import { buildRolloutFromFlags } from '../rollout-flags.js';
import { requestPlan, renderPlanOutput, type PlanOptions } from './plan.js';

interface Options extends PlanOptions {
  name?: string;
  yes?: true;
  digest?: string;
  detach?: true;
  timeout?: string;
}

/** Ensures that the rollout starts even if `--timeout` is shorter than planning takes. */
const MIN_PLANNING_TIMEOUT_MS = 60_000;

export async function runUpgrade(product: string | undefined, options: Options): Promise<number> {
  const timeoutMs = parseTimeoutFlag(options.timeout);
  const { metadata, spec } = await buildRolloutFromFlags(product, options);
  const buildRollout = (name: string): Rollout => ({
    apiVersion: 'fleetstep/v1',
    kind: 'Rollout',
    metadata: { ...metadata, name },
    spec,
  });
  const name = options.name ?? metadata?.name;
  const stream = getTextStream(options);
  const hub = connectToHub();

  // Makes the command idempotent, so that a CI job can be rerun.
  if (name !== undefined && (await isRolloutStarted(hub, buildRollout(name)))) {
    const existing = await hub.get('Rollout', name);
    // A refused rollout wrote nothing, so it is planned again.
    if (existing.status.phase !== 'Refused') {
      const { digest } = existing.status;
      if (options.digest !== undefined && digest !== undefined && digest !== options.digest)
        throw new ExitError(
          EXIT.refused,
          `[stale-plan] The rollout ${name} was started before with the digest ${digest}, not ${options.digest}.`,
        );
      writeLines(stream, [`Rollout ${name} was started before, with the same spec; nothing new starts.`]);
      return watchOrDetach(hub, existing, options, { timeoutMs });
    }
  }

  const start = Date.now();
  const signal =
    timeoutMs === undefined ? undefined : createTimeoutSignal(Math.max(timeoutMs, MIN_PLANNING_TIMEOUT_MS));
  const request = { spec, diff: options.diff, immediate: options.yes };
  const plan = requireDigest(await requestPlan(hub, request, signal), options.digest);
  const remainingMs = timeoutMs === undefined ? undefined : Math.max(0, timeoutMs - (Date.now() - start));
  writeLines(stream, renderPlanOutput(plan, options));
  if (plan.phase === 'Refused') {
    await printOutput(options, plan);
    return EXIT.refused;
  }
  if (!options.yes && plan.steps.length + plan.deferred.length > 0) await confirmPlan();
  const { rollout } = await hub
    .startRollout(buildRollout(name ?? generateResourceName(plan.product, plan.target)), plan.id)
    .catch((error: unknown) => {
      throw toFlagError(error, ROLLOUT_FLAG_NAMES);
    });
  writeLines(stream, ['', `Started rollout ${rollout.metadata.name}.`]);
  const started = options.detach && !options.yes ? await waitUntilPlanChecked(hub, rollout) : rollout;
  return watchOrDetach(hub, started, options, { timeoutMs: remainingMs, fromStart: true });
}

/** Returns `plan`, marked as refused if its digest is not `expectedDigest`. */
function requireDigest(plan: Plan, expectedDigest: string | undefined): Plan {
  if (expectedDigest === undefined || plan.phase !== 'Ready' || plan.digest === expectedDigest) return plan;
  const message = `The plan's digest is ${plan.digest}, not "${expectedDigest}": the Product, the options or a cluster has changed. Review this plan, and pass its digest.`;
  return {
    ...plan,
    phase: 'Refused',
    blocked: [{ cluster: '*', code: 'stale-plan', message }, ...plan.blocked],
  };
}

/** A plan that waited at the prompt is checked again when it starts, and may be refused then. */
async function waitUntilPlanChecked(hub: HubClient, rollout: RolloutView): Promise<RolloutView> {
  for await (const { status } of hub.watchRollout(rollout.metadata.name)) {
    if (status.phase !== 'Planning') return { ...rollout, status };
  }
  return rollout;
}

async function watchOrDetach(
  hub: HubClient,
  rollout: RolloutView,
  options: Options,
  watchOptions: WatchOptions,
): Promise<number> {
  if (!options.detach) return watchRollout(hub, rollout, options, watchOptions);
  const { blocked = [] } = rollout.status;
  writeLines(getTextStream(options), [
    ...renderRefusals(blocked, 'Blocked:', options.output === 'wide'),
    `To follow it: fleetstep rollout wait ${rollout.metadata.name}`,
  ]);
  if (isStructuredOutput(options)) await printOutput(options, await withClusters(hub, rollout));
  return rollout.status.phase === 'Refused' ? EXIT.refused : EXIT.done;
}

async function confirmPlan(): Promise<void> {
  if (!process.stdin.isTTY) {
    throw new UserError(
      'invalid',
      'Standard input is not a terminal and cannot confirm the plan, so nothing was written. Add --yes to run this plan.',
    );
  }
  const { createInterface } = await import('node:readline');
  const prompt = createInterface({ input: process.stdin, output: process.stderr });
  const input = await new Promise<string | undefined>((resolve) => {
    // Ctrl-C and Ctrl-D close it.
    prompt.once('close', () => resolve(undefined));
    process.stderr.write('\n');
    prompt.question('Run this plan? [y/N] ', resolve);
  });
  prompt.close();
  if (input === undefined) process.stderr.write('\n');
  if (!/^\s*y(?:es)?\s*$/i.test(input ?? ''))
    throw new ExitError(EXIT.failed, 'Not confirmed. Nothing was written.');
}
