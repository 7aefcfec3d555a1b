import { WebhookClient } from '#http';
import type { WebhookDelivery } from '#store';
import { watchRollouts, type NotifierDependencies } from './watch-rollouts.js';
import { getNewEvents } from './rollout-events.js';
import { buildDeliveries, getRetryDelayMs, buildSignatureHeaders } from './webhook.js';

/** Queues rollout events for the webhook endpoints, and delivers them. Returns a function that stops both. */
export function startNotifications(hub: NotifierDependencies): () => Promise<void> {
  const { store, log } = hub;
  const sentEventKeys = store.records.sentEventKeys;
  let stopDelivering: (() => Promise<void>) | undefined;

  const stopWatching = watchRollouts(hub, {
    name: 'notifications',

    async isEnabled() {
      if ((await store.endpoints.count()) === 0) return false;
      // Started lazily: a consumer uses two Redis connections, and most hubs have no endpoints.
      stopDelivering ??= startDelivering();
      return true;
    },

    async onChange(id, snapshot) {
      if (!snapshot) return sentEventKeys.delete(id);
      const sentKeys = (await sentEventKeys.get(id)) ?? [];
      const events = getNewEvents(snapshot, sentKeys, new Date().toISOString());
      if (events.length === 0) return;
      const endpoints = [...(await store.endpoints.getAll()).values.values()].map(({ view }) => view);
      // Queued before the keys are recorded: a crash in between repeats a delivery ID, but loses no event.
      await store.deliveries.add(events.flatMap((event) => buildDeliveries(id, snapshot, event, endpoints)));
      await sentEventKeys.put(id, [...sentKeys, ...events.map(({ key }) => key)]);
    },
  });

  function startDelivering(): () => Promise<void> {
    const client = new WebhookClient();
    const stop = store.deliveries.consume(
      (delivery, attempt) => deliverWebhook(hub, client, delivery, attempt),
      (error) => log.debug({ err: error }, 'The webhook queue reported an error'),
    );
    return () => stop().then(() => client.close());
  }

  return async () => {
    await stopWatching();
    await stopDelivering?.();
  };
}

async function deliverWebhook(
  { store, log }: NotifierDependencies,
  client: WebhookClient,
  delivery: WebhookDelivery,
  attempt: number,
): Promise<number | undefined> {
  const { endpoint: name, endpointCreatedAt, id, body } = delivery;
  const endpoint = await store.endpoints.get(name);
  if (endpoint?.view.createdAt !== endpointCreatedAt || endpoint.view.gone) return undefined;
  const result = await client.post(
    endpoint.url,
    body,
    buildSignatureHeaders(delivery, endpoint.secret, Date.now()),
  );
  const { delivered, outcome, status } = result;
  await store.records.lastDeliveryAttempts.put(name, {
    at: new Date().toISOString(),
    delivered,
    outcome,
  });
  if (delivered) return undefined;

  if (status === 410) {
    await store.leases.runExclusive(`endpoints/${name}`, async () => {
      if ((await store.endpoints.get(name))?.view.createdAt !== endpointCreatedAt) return;
      await store.endpoints.put(name, { ...endpoint, view: { ...endpoint.view, gone: true } });
    });
  }
  const delayMs =
    status === 410 ? undefined : getRetryDelayMs(attempt, result.retryAfter, Date.now(), Math.random());
  const message =
    delayMs === undefined ? 'Webhook delivery failed permanently' : 'Webhook delivery failed; retrying';
  log.warn({ endpoint: name, id, attempt, outcome }, message);
  return delayMs;
}
