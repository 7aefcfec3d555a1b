import { once } from 'node:events';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { RolloutUpdate } from '#model';

const PING_INTERVAL_MS = 15_000;

/** Parses the `Last-Event-ID` header. Returns `undefined` if it is missing or malformed. */
export function parseLastEventId({
  headers,
}: FastifyRequest): { createdAt: number; revision: number } | undefined {
  const id = /^(\d+)-(\d+)$/.exec(String(headers['last-event-id']));
  return id ? { createdAt: Number(id[1]), revision: Number(id[2]) } : undefined;
}

/**
 * Sends `updates` as server-sent events until `signal` aborts. Headers are sent with the first update, so an
 * earlier error becomes a normal error response; a later error ends the stream and is thrown.
 */
export async function sendEvents(
  reply: FastifyReply,
  updates: AsyncIterable<RolloutUpdate>,
  signal: AbortSignal,
): Promise<void> {
  const { raw } = reply;
  let pingTimer: NodeJS.Timeout | undefined;
  const startStream = (): void => {
    reply.hijack();
    raw.writeHead(200, {
      'Content-Type': 'text/event-stream',
      'Cache-Control': 'no-store',
      // Otherwise nginx buffers the events.
      'X-Accel-Buffering': 'no',
    });
    pingTimer = setInterval(() => raw.write(': ping\n\n'), PING_INTERVAL_MS);
  };
  try {
    for await (const update of updates) {
      if (!pingTimer) startStream();
      const id = `${Date.parse(update.status.createdAt)}-${update.revision}`;
      const canWrite = raw.write(`id: ${id}\ndata: ${JSON.stringify(update)}\n\n`);
      if (!canWrite) await once(raw, 'drain', { signal });
    }
    if (!pingTimer) startStream();
  } catch (error) {
    if (!pingTimer || !signal.aborted) throw error;
  } finally {
    clearInterval(pingTimer);
    if (pingTimer) raw.end();
  }
}
