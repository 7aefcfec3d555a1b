import { randomBytes, randomUUID } from 'node:crypto';
import { parseUrl } from '#http';
import { getErrorMessage, UserError } from '#model';
import type { WebhookEndpointRequest, WebhookEndpointView, CreatedWebhookEndpoint, Page } from '#model';
import type { Store } from '#store';
import type { Authorizer } from './auth/authorizer.js';

const MAX_ENDPOINTS = 100;

/** Notification endpoints. They receive events of every cluster, so only admins manage them. */
export class WebhookEndpointService {
  constructor(
    private readonly store: Store,
    private readonly authorizer: Authorizer,
  ) {}

  create({ url, ...request }: WebhookEndpointRequest): Promise<CreatedWebhookEndpoint> {
    const { name } = request;
    return this.authorizer.runAudited('administer', { action: 'notification.add', target: name }, () =>
      this.store.leases.runExclusive(`endpoints/${name}`, async () => {
        const origin = parseOrigin(url);
        await this.assertCanCreate(name);
        const secret = `whsec_${randomBytes(32).toString('base64')}`;
        const creation = { createdBy: this.authorizer.caller.name, createdAt: new Date().toISOString() };
        const view = { ...request, origin, ...creation };
        await this.store.records.lastDeliveryAttempts.delete(name);
        await this.store.endpoints.put(name, { view, url, secret });
        return { ...view, secret };
      }),
    );
  }

  delete(name: string): Promise<void> {
    return this.authorizer.runAudited('administer', { action: 'notification.remove', target: name }, () =>
      this.store.leases.runExclusive(`endpoints/${name}`, async () => {
        if (!(await this.store.endpoints.delete(name))) throw createNotFoundError(name);
        await this.store.records.lastDeliveryAttempts.delete(name);
      }),
    );
  }

  /** Queues a `ping` event, which is delivered like any notification. */
  ping(name: string): Promise<void> {
    return this.authorizer.runAudited(
      'administer',
      { action: 'notification.test', target: name },
      async () => {
        const view = (await this.store.endpoints.get(name))?.view;
        if (!view) throw createNotFoundError(name);
        if (view.gone)
          throw new UserError('conflict', `${name} returned 410 Gone. Remove it, and add it again.`);
        const body = JSON.stringify({ type: 'ping', timestamp: new Date().toISOString(), data: {} });
        const id = `msg_${randomUUID()}`;
        await this.store.deliveries.add([{ id, endpoint: name, endpointCreatedAt: view.createdAt, body }]);
      },
    );
  }

  async list(options: { limit: number; continue?: string }): Promise<Page<WebhookEndpointView>> {
    await this.authorizer.requirePermission('administer', { action: 'notification.list' });
    const page = await this.store.endpoints.getPage(options.limit, options.continue);
    const items = page.items.map(async ({ view }) => ({
      ...view,
      lastAttempt: await this.store.records.lastDeliveryAttempts.get(view.name),
    }));
    return { ...page, items: await Promise.all(items) };
  }

  private async assertCanCreate(name: string): Promise<void> {
    if (await this.store.endpoints.get(name)) {
      throw new UserError(
        'conflict',
        `An endpoint is already named "${name}". Choose another name, or first run "fleetstep notification remove ${name}".`,
      );
    }
    if ((await this.store.endpoints.count()) >= MAX_ENDPOINTS) {
      throw new UserError('invalid', `A hub notifies at most ${MAX_ENDPOINTS} endpoints. Remove one.`);
    }
  }
}

function parseOrigin(url: string): string {
  const { username, password } = URL.canParse(url) ? new URL(url) : { username: '', password: '' };
  if (username || password) {
    throw new UserError(
      'invalid',
      'The URL contains a user or a password. Remove them, and verify the signature.',
    );
  }
  try {
    return parseUrl(url).origin;
  } catch (error) {
    throw new UserError('invalid', `Not added: ${getErrorMessage(error)}.`);
  }
}

function createNotFoundError(name: string): UserError {
  return new UserError(
    'not-found',
    `No endpoint is named "${name}". "fleetstep notification list" lists them.`,
  );
}
