import { ApiError, Backoff, isExtensionFailure, type KubeWriter } from '#kube';
import { formatDuration } from '#model';
import { getDisplayName } from '#objects';
import { EarlyExit } from './early-exit.js';
import type { ApplyContext } from './context.js';

/** Calls `send` with retries. `subject` identifies the request in the failure reason. */
export type Retry = <Result>(subject: string, send: () => Promise<Result>) => Promise<Result>;

/** How long an API server may go on enforcing an admission policy after it was changed or deleted. */
const POLICY_PROPAGATION_TIMEOUT_MS = 10_000;

/**
 * Retries while a webhook or an aggregated API is down, and fails the hop after `io.timeout`. The engine would
 * retry too, but from the start of the hop, and a webhook that has just become ready needs only a moment.
 */
export function retryExtensionFailures(
  io: ApplyContext,
  onFailure?: (error: ApiError) => Promise<void>,
): Retry {
  return async (subject, send) => {
    const backoff = new Backoff(io.signal);
    for (;;) {
      try {
        return await send();
      } catch (error) {
        if (!(error instanceof ApiError) || !isExtensionFailure(error)) throw error;
        await onFailure?.(error);
        io.report(`Retrying ${subject}: a webhook or an aggregated API does not respond`);
        if (await backoff.waitForRetry(io.timeout)) continue;
        const reason = `The API server refused ${subject} for ${formatDuration(io.timeout)}: ${error.message}`;
        throw new EarlyExit({ state: 'failed', reason });
      }
    }
  };
}

/** Retries denials by the admission policies or bindings in `names`, which have just been reverted. */
export function retryPolicyDenials(io: ApplyContext, names: string[]): Retry {
  const isStaleDenial = (error: unknown): boolean =>
    error instanceof ApiError &&
    /policy '.*denied request/is.test(error.message) &&
    names.some((name) => error.message.includes(`'${name}'`));
  return async (_subject, send) => {
    const backoff = new Backoff(io.signal);
    for (;;) {
      try {
        return await send();
      } catch (error) {
        if (!isStaleDenial(error) || !(await backoff.waitForRetry(POLICY_PROPAGATION_TIMEOUT_MS)))
          throw error;
      }
    }
  };
}

/** `io` with a writer that sends each request through `retry`. */
export function withRetries<Context extends ApplyContext>(io: Context, retry: Retry): Context {
  const { writer: inner } = io;
  const writer: KubeWriter = {
    create: (object, options) => retry(getDisplayName(object), () => inner.create(object, options)),
    update: (object, options) => retry(getDisplayName(object), () => inner.update(object, options)),
    patch: (live, patch, options) => retry(getDisplayName(live), () => inner.patch(live, patch, options)),
    delete: (live, options) => retry(getDisplayName(live), () => inner.delete(live, options)),
    evict: (pod, options) => retry(getDisplayName(pod), () => inner.evict(pod, options)),
    forward: (request, consume) => retry(request.path, () => inner.forward(request, consume)),
  };
  return { ...io, writer };
}
