import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { BlockedUrlError } from '#http';
import { parseDuration, parseSelector, type Check } from '#model';
import { evaluateCel } from './cel.js';
import { CheckEvaluationError, type CheckContext, type CheckFailureReason } from './context.js';
import { probeHttp } from './http.js';
import { queryPrometheus } from './prometheus.js';

/** A transient network error between the worker and a monitoring endpoint must not roll back a hop. */
const RETRY_DELAYS_MS = [250, 1000];
const CONCURRENCY = 4;

/**
 * Returns the reason of the first check, in list order, that fails or cannot be evaluated. Throws
 * `UnreachableError` if the cluster is unreachable, and `signal.reason` on abort.
 */
export async function runChecks(
  checks: Check[] | undefined,
  context: CheckContext,
): Promise<{ reason: string } | undefined> {
  const selectedChecks = (checks ?? []).filter((check) =>
    parseSelector(check.clusterSelector)(context.cluster.labels),
  );
  const reasons = await pMap(selectedChecks, (check) => runCheck(check, context), {
    concurrency: CONCURRENCY,
  });
  const reason = reasons.find(Boolean);
  return reason ? { reason } : undefined;
}

async function runCheck(check: Check, context: CheckContext): Promise<string | undefined> {
  for (let attempts = 0; ; attempts++) {
    try {
      const failureReason = await attemptCheck(check, context);
      return failureReason && `Check ${check.name} failed: ${failureReason}.`;
    } catch (error) {
      context.signal.throwIfAborted();
      if (!(error instanceof CheckEvaluationError)) throw error;
      const delayMs = error.transient && RETRY_DELAYS_MS[attempts];
      if (!delayMs) return `Check ${check.name} could not be evaluated: ${error.message}.`;
      await sleep(delayMs, undefined, { signal: context.signal });
    }
  }
}

async function attemptCheck(check: Check, parentContext: CheckContext): Promise<CheckFailureReason> {
  const { cel, http, prometheus, timeout = cel ? '1m' : '10s' } = check;
  const timeoutSignal = AbortSignal.timeout(parseDuration(timeout));
  const context = { ...parentContext, signal: AbortSignal.any([parentContext.signal, timeoutSignal]) };
  try {
    if (cel) return await evaluateCel(cel, context);
    if (http) return await probeHttp(http, context);
    if (prometheus) return await queryPrometheus(prometheus, context);
    throw new CheckEvaluationError('it has none of cel, http and prometheus');
  } catch (error) {
    if (error instanceof BlockedUrlError) throw new CheckEvaluationError(error.message);
    throw timeoutSignal.aborted
      ? new CheckEvaluationError(`there was no response within ${timeout}`, true)
      : error;
  }
}
