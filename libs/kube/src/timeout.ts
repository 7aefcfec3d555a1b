/** Rejects when `signal` aborts. `work` is not canceled. */
export function raceWithSignal<Result>(
  work: Promise<Result>,
  signal: AbortSignal | undefined,
): Promise<Result> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const onAbort = (): void => reject(signal.reason);
    signal.addEventListener('abort', onAbort);
    if (signal.aborted) onAbort();
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', onAbort));
  });
}

/** The signal passed to `work` aborts on timeout and on any failure, so that it can release its resources. */
export async function withTimeout<Result>(
  work: (signal: AbortSignal) => Promise<Result>,
  timeoutMs: number,
  parentSignal: AbortSignal | undefined,
  createTimeoutError: () => Error,
): Promise<Result> {
  const controller = new AbortController();
  const timer = setTimeout(() => controller.abort(createTimeoutError()), timeoutMs);
  try {
    return await raceWithSignal(raceWithSignal(work(controller.signal), controller.signal), parentSignal);
  } catch (error) {
    controller.abort(error);
    throw error;
  } finally {
    clearTimeout(timer);
  }
}
