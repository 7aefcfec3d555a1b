import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { join } from 'node:path';
import pMap from 'p-map';
import { listen } from '#sandbox';
import { CHROMIUM, launchBrowser, signIn, openPage } from '../../apps/web/test/browser.js';
import { measureSeconds } from '../resource-usage.js';
import { CHAT_TOKEN, PATH, type Fleet } from './fleet.js';

/** Seconds for each feature, on a fleet whose rollout `all` has ended. */
export async function timeFeatures(fleet: Fleet, size: number, rollouts: number) {
  const { hub, call } = fleet;
  const times: Record<string, number> = {};
  const time = async (name: string, work: () => Promise<unknown>) =>
    void (times[name] = await measureSeconds(work));

  const store = async (_: unknown, index: number) => {
    const spec = { product: 'beacon', to: PATH.at(-1), clusterSelector: `name=c${index}` };
    await call('POST', '/api/v1/rollouts', {
      apiVersion: 'fleetstep/v1',
      kind: 'Rollout',
      metadata: { name: `r${index}` },
      spec,
    });
    await call('GET', `/api/v1/rollouts/r${index}/events`);
  };
  await time('API: run the stored rollouts', () =>
    pMap(Array.from({ length: rollouts }), store, { concurrency: 8 }),
  );
  await time('API: /metrics', () => call('GET', '/metrics'));

  const [backup, clusters] = [join(hub.directory, 'backup'), join(hub.directory, 'clusters.json')];
  const items = Array.from({ length: size }, (_, index) => fleet.clusterOf(`c${index}`, { ring: 'b' }));
  const files = Map.groupBy(items, (_, index) => `${clusters}.${Math.floor(index / 2500)}`);
  for (const [file, some] of files) await writeFile(file, JSON.stringify({ items: some }));
  const commands = {
    'get clusters': 'get clusters',
    'get rollouts': 'get rollouts',
    versions: 'versions',
    'versions --refresh': 'versions --refresh',
    'rollout status': 'rollout status all',
    'rollout report': 'rollout report all -o csv',
    'plan, one cluster': 'plan beacon --to latest -l name=c1',
    doctor: 'doctor',
    discover: 'discover --offline',
    audit: 'audit --action rollout.start',
    'apply, every Cluster': `apply -f ${[...files.keys()].join(' -f ')}`,
    backup: `backup ${backup}`,
  };
  for (const [name, words] of Object.entries(commands)) await time(`CLI: ${name}`, () => hub.ok(words));
  await timeChat(fleet, time);
  if (CHROMIUM) await timeDashboard(fleet, time);
  await time('CLI: restore', () => hub.ok(`restore ${backup}`));
  return times;
}

type Time = (name: string, work: () => Promise<unknown>) => Promise<void>;

async function timeChat({ hub }: Fleet, time: Time) {
  const server = createServer((_, reply) => reply.end());
  const responseUrl = `http://127.0.0.1:${await listen(server)}`;
  const user = 'u'.repeat(26);
  await hub.ok(`chat link mattermost ${user} --role viewer`);
  for (const text of ['versions', 'status all']) {
    const body = new URLSearchParams({
      token: CHAT_TOKEN,
      user_id: user,
      trigger_id: text,
      text,
      response_url: responseUrl,
    });
    await time(`Chat: ${text}`, () =>
      Promise.all([once(server, 'request'), fetch(`${hub.url}/chat/mattermost`, { method: 'POST', body })]),
    );
  }
  server.close();
}

async function timeDashboard({ hub }: Fleet, time: Time) {
  const browser = await launchBrowser();
  const { page } = await openPage(browser, hub.url);
  await signIn(page, hub.token);
  for (const [name, route, shown] of [
    ['fleet', '', /^c\d+$/],
    ['rollouts', 'rollouts', /^r\d+$/],
    ['a rollout', 'rollouts/all', /^c\d+$/],
  ] as const) {
    await page.evaluate(`location.hash = '/${route}'`);
    await time(`Dashboard: ${name}`, async () => {
      await page.reload();
      await page.getByText(shown).first().waitFor();
    });
  }
  await browser.close();
}
