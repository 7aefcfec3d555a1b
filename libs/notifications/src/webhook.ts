import { createHash, createHmac } from 'node:crypto';
import { parseRetryAfter } from '#http';
import { parseDuration, type WebhookEndpointView } from '#model';
import type { WebhookDelivery } from '#store';
import type { RolloutSnapshot } from './watch-rollouts.js';
import type { RolloutEvent } from './rollout-events.js';

/** The delay after each failed attempt. They total three days. */
const RETRY_DELAYS_MS = ['5s', '1m', '5m', '30m', '2h', '5h', '10h', '14h', '20h', '24h'].map(parseDuration);
const MAX_RETRY_DELAY_MS = parseDuration('24h');
const MAX_REASON_LENGTH = 2000;

/** The headers of Standard Webhooks, with its symmetric signature. */
export function buildSignatureHeaders(
  { id, body }: WebhookDelivery,
  secret: string,
  now: number,
): Record<string, string> {
  const timestamp = String(Math.floor(now / 1000));
  const key = Buffer.from(secret.slice('whsec_'.length), 'base64');
  const signature = createHmac('sha256', key).update(`${id}.${timestamp}.${body}`).digest('base64');
  return { 'webhook-id': id, 'webhook-timestamp': timestamp, 'webhook-signature': `v1,${signature}` };
}

/** Returns the milliseconds until the next attempt, or `undefined` after the last. `jitter` is from 0 to 1. */
export function getRetryDelayMs(
  attempt: number,
  retryAfter: string | undefined,
  now: number,
  jitter: number,
): number | undefined {
  const delayMs = RETRY_DELAYS_MS[attempt - 1];
  if (delayMs === undefined) return undefined;
  const requestedMs = parseRetryAfter(retryAfter, now);
  return Math.round(Math.max(delayMs * (1 + jitter / 10), Math.min(requestedMs || 0, MAX_RETRY_DELAY_MS)));
}

/** Returns one delivery for each endpoint that subscribes to `event`. */
export function buildDeliveries(
  rollout: string,
  snapshot: RolloutSnapshot,
  event: RolloutEvent,
  endpoints: WebhookEndpointView[],
): WebhookDelivery[] {
  const body = JSON.stringify({
    type: event.type,
    timestamp: event.at,
    data: buildEventData(snapshot, event),
  });
  return endpoints
    .filter(({ gone, createdAt }) => !gone && createdAt <= event.at)
    .filter(
      ({ events, products }) =>
        (events?.includes(event.type) ?? true) && (products?.includes(snapshot.product) ?? true),
    )
    .map(({ name, createdAt }) => ({
      id: `msg_${createHash('sha256').update(`${rollout} ${event.key} ${name}`).digest('hex').slice(0, 32)}`,
      endpoint: name,
      endpointCreatedAt: createdAt,
      body,
    }));
}

/** Copies fields explicitly, so that a field added to the status later is not exposed by accident. */
function buildEventData(
  { name, product, target, status }: RolloutSnapshot,
  { stage, by, cluster }: RolloutEvent,
): object {
  const { phase, reason, digest, counts, createdBy } = status;
  return {
    rollout: {
      name,
      product,
      target,
      phase,
      reason: reason?.slice(0, MAX_REASON_LENGTH),
      digest,
      counts,
      createdBy,
    },
    stage: stage ?? cluster?.stage,
    by,
    cluster: cluster && {
      name: cluster.name,
      phase: cluster.phase,
      version: cluster.version,
      reason: cluster.reason.slice(0, MAX_REASON_LENGTH),
    },
  };
}
