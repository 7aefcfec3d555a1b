import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { timeFeatures } from './fleet/features.js';
import { PATH, startFleet } from './fleet/fleet.js';
import { getCpuSeconds, getPeakMemory, getPercentile, measureSeconds, printTable } from './resource-usage.js';

const LARGE = Number(process.env.BENCH_FLEET ?? 10_000);
const READS = ['rollouts/all', 'rollouts/all/clusters?limit=100', 'clusters?limit=100', 'versions?limit=100'];

async function measure(size: number, workerCount: number) {
  const fleet = await startFleet(size, workerCount);
  const { hub, workers, api, call, info } = fleet;
  const hops = size * (PATH.length - 1);
  const read = async () => [
    await info('total_commands_processed'),
    getCpuSeconds([api.pid]),
    ...workers.map(({ pid }) => getCpuSeconds([pid])),
  ];
  const waits: number[] = [];
  const over = new AbortController();
  const reading = async () => {
    for (let turn = 0; !over.signal.aborted; turn++) {
      // The rollout is not there until it is planned, and versions are waited for until then.
      const planned = await call('GET', '/api/v1/rollouts').then(({ items }) => items.length > 0);
      const path = planned ? READS[turn % READS.length] : READS[2];
      waits.push(await measureSeconds(() => call('GET', `/api/v1/${path}`)));
      await sleep(100);
    }
  };

  const before = await read();
  const [seconds] = await Promise.all([
    measureSeconds(() =>
      hub.ok(`upgrade beacon --to ${PATH.at(-1)} --name all --yes --no-canary --concurrency 100`),
    ).finally(() => over.abort()),
    reading(),
  ]);
  const [commands, simulator, ...shares] = (await read()).map((value, index) => value - before[index]);
  const workerCpu = shares.reduce((sum, share) => sum + share);
  expect((await call('GET', '/api/v1/rollouts/all')).status.counts.Succeeded).toBe(size);
  const figures = {
    'ms a hop': (1000 * seconds) / hops,
    'worker ms': (1000 * workerCpu) / hops,
    'simulator ms': (1000 * simulator) / hops,
    'commands a hop': commands / hops,
    'hub MiB': getPeakMemory(hub.process().pid),
    'worker MiB': Math.max(...workers.map(({ pid }) => getPeakMemory(pid))),
    'Valkey MiB': (await info('used_memory_peak')) / 2 ** 20,
    'p99 read, ms': 1000 * getPercentile(waits, 0.99),
    'least share': Math.min(...shares) / workerCpu,
  };
  const features = workerCount === 1 ? await timeFeatures(fleet, size, size / 10) : {};
  await fleet.stop();
  return { figures, features };
}

it('a simulated fleet', async () => {
  const [small, large, shared] = [
    await measure(100, 1),
    await measure(LARGE, 1),
    await measure(LARGE / 10, 2),
  ];
  printTable('Simulated clusters by 3 hops, 100 at once', {
    '100': small.figures,
    [LARGE]: large.figures,
    [`${LARGE / 10}, two workers`]: shared.figures,
  });
  const rows = Object.entries(large.features).map(([name, seconds]) => [
    name,
    { '100, s': small.features[name], [`${LARGE}, s`]: seconds, growth: seconds / small.features[name] },
  ]);
  printTable('Features, with a stored rollout for every tenth cluster', Object.fromEntries(rows));
});
