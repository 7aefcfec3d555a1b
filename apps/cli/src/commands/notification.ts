import { setTimeout as sleep } from 'node:timers/promises';
import type { DeliveryAttempt, WebhookEndpointView, EventType } from '#model';
import { formatTimeAgo, toFlagError, parseListFlag } from '#presentation';
import { connectToHub } from '../hub-client.js';
import { ExitError, EXIT } from '../exit-codes.js';
import { printOutput, printWarning, isStructuredOutput, type OutputOptions } from '../output.js';
import { renderColumns } from '../render/tables.js';

/** Longer than the hub's timeout for one delivery attempt. */
const PING_TIMEOUT_MS = 30_000;

export async function addEndpoint(
  name: string,
  options: OutputOptions & { url: string; event?: string[]; product?: string[] },
): Promise<void> {
  const events = parseListFlag(options.event) as EventType[] | undefined;
  const endpoint = await connectToHub()
    .addEndpoint({ name, url: options.url, events, products: parseListFlag(options.product) })
    .catch((error: unknown) => {
      throw toFlagError(error, { name: 'the name', events: '--event', products: '--product' }, 0);
    });
  await printOutput(options, endpoint, () => [endpoint.secret]);
  if (!isStructuredOutput(options))
    printWarning('The receiver verifies signatures with this secret. It is shown only this once.');
}

export async function removeEndpoint(name: string, options: OutputOptions): Promise<void> {
  await connectToHub().removeEndpoint(name);
  await printOutput(options, { kind: 'Notification', name, result: 'deleted' }, () => [
    `notification/${name} removed`,
  ]);
}

export async function testEndpoint(name: string, options: OutputOptions): Promise<number> {
  const hub = connectToHub();
  const fetchLastAttempt = async (): Promise<DeliveryAttempt | undefined> =>
    (await hub.listEndpoints()).find((endpoint) => endpoint.name === name)?.lastAttempt;
  const previousAttempt = await fetchLastAttempt();
  await hub.testEndpoint(name);
  for (const deadline = Date.now() + PING_TIMEOUT_MS; Date.now() < deadline; await sleep(250)) {
    const attempt = await fetchLastAttempt();
    if (!attempt || attempt.at === previousAttempt?.at) continue;
    await printOutput(options, attempt, () => [
      `${attempt.delivered ? 'Delivered' : 'Not delivered'}: ${attempt.outcome}.`,
    ]);
    return attempt.delivered ? EXIT.done : EXIT.failed;
  }
  throw new ExitError(
    EXIT.unfinished,
    'The ping is still queued. "fleetstep notification list" will show the result.',
  );
}

export async function listEndpoints(options: OutputOptions): Promise<void> {
  const items = await connectToHub().listEndpoints();
  if (items.length === 0 && !isStructuredOutput(options)) return printWarning('No endpoints found.');
  return printOutput(options, { items }, () =>
    renderColumns<WebhookEndpointView>(
      [
        ['NAME', (item) => item.name],
        ['ORIGIN', (item) => item.origin],
        ['EVENTS', (item) => item.events?.join(',') ?? 'all'],
        ['PRODUCTS', (item) => item.products?.join(',') ?? 'all'],
        ['STATE', (item) => item.gone && 'switched off'],
        [
          'LAST ATTEMPT',
          ({ lastAttempt: last }, { now }) => last && `${formatTimeAgo(last.at, now)}: ${last.outcome}`,
        ],
      ],
      items,
      { wide: true, now: Date.now() },
    ),
  );
}
