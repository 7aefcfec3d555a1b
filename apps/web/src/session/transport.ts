import type { HttpTransport } from '#client';

export const fetchTransport: HttpTransport = async ({
  method,
  url,
  headers,
  body,
  idleTimeoutMs,
  signal,
}) => {
  const idleController = new AbortController();
  let timer: ReturnType<typeof setTimeout> | undefined;
  const resetIdleTimer = (): void => {
    clearTimeout(timer);
    timer = setTimeout(() => idleController.abort(new Error('request timed out')), idleTimeoutMs);
  };
  resetIdleTimer();
  const response = await fetch(url, {
    method,
    headers,
    body: body as BodyInit | undefined,
    cache: 'no-store',
    signal: AbortSignal.any(signal ? [signal, idleController.signal] : [idleController.signal]),
  });

  async function* readChunks(): AsyncIterable<string> {
    const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
    try {
      for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
        resetIdleTimer();
        yield chunk.value;
      }
    } finally {
      clearTimeout(timer);
      await reader?.cancel().catch(() => {});
    }
  }
  return {
    status: response.status,
    header: (name) => response.headers.get(name) ?? undefined,
    text: readChunks(),
  };
};
