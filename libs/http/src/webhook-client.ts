import { request } from 'undici';
import { BlockedUrlError, createGuardedAgent, parseUrl } from './address-guard.js';

const TIMEOUT_MS = 15_000;

export interface DeliveryResult {
  /** Absent if there was no response. */
  status?: number;
  delivered: boolean;
  /** Safe to display: it contains no part of the URL, which may be a secret. */
  outcome: string;
  retryAfter?: string;
}

/** POSTs JSON through the address guard. It follows no redirects, and discards the response body. */
export class WebhookClient {
  readonly dispatcher = createGuardedAgent({ useProxy: true });

  async post(url: string, body: string, extraHeaders: Record<string, string> = {}): Promise<DeliveryResult> {
    try {
      const response = await request(parseUrl(url), {
        method: 'POST',
        dispatcher: this.dispatcher,
        signal: AbortSignal.timeout(TIMEOUT_MS),
        headers: { 'content-type': 'application/json', 'user-agent': 'fleetstep', ...extraHeaders },
        body,
      });
      await response.body.dump().catch(() => {});
      const { statusCode: status, headers } = response;
      const retryAfter = headers['retry-after']?.toString();
      return { status, delivered: status >= 200 && status < 300, outcome: `answered ${status}`, retryAfter };
    } catch (error) {
      const { code, name } = error as NodeJS.ErrnoException;
      const cause = typeof code === 'string' ? code : name;
      return {
        delivered: false,
        outcome: error instanceof BlockedUrlError ? error.message : `no answer (${cause})`,
      };
    }
  }

  close(): Promise<void> {
    return this.dispatcher.destroy();
  }
}
