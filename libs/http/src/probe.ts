import { request } from 'undici';
import {
  BlockedUrlError,
  createGuardedAgent,
  resolveSameHostRedirect,
  REDIRECT_STATUSES,
  type RequestTarget,
} from './address-guard.js';

const MAX_REDIRECTS = 5;

export interface ProbeOptions {
  ca?: string;
  signal: AbortSignal;
  /** The expected status. A redirect with this status is returned and not followed. */
  expected?: number;
  readBody: boolean;
  maxBodyBytes: number;
}

/** Sends a GET without a proxy, on a new connection: a pooled one could still reach pods that a hop has replaced. */
export async function probeUrl(
  target: RequestTarget,
  { ca, signal, expected, readBody, maxBodyBytes }: ProbeOptions,
): Promise<{ status: number; body: string }> {
  const dispatcher = createGuardedAgent({ useProxy: false, ca, signal, maxResponseSize: maxBodyBytes });
  try {
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const response = await request(target.url, { dispatcher, signal, headers: target.headers });
      const { statusCode: status, headers, body } = response;
      const location = status !== expected && REDIRECT_STATUSES.includes(status) && headers.location;
      if (!location && readBody) return { status, body: await body.text() };
      body.on('error', () => {}).destroy();
      if (!location) return { status, body: '' };
      target = resolveSameHostRedirect(target, String(location));
    }
    throw new BlockedUrlError(`it redirects more than ${MAX_REDIRECTS} times`);
  } finally {
    await dispatcher.destroy();
  }
}
