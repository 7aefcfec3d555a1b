import { it } from 'vitest';
import { getCommandOutput } from '#sandbox';
import { CLI, startHub } from '#test';
import { getPercentile, measureSeconds, printTable } from './resource-usage.js';

const COMMANDS = {
  'node -e 0': ['-e', '0'],
  '--help': [CLI, '--help'],
  'get clusters': [CLI, 'get', 'clusters'],
};

it('the start of a command', async () => {
  const hub = await startHub();
  const runs = Object.entries(COMMANDS).map(([name, args]) => ({ name, args, times: [] as number[] }));
  for (let round = 0; round < 25; round++) {
    for (const { args, times } of runs)
      times.push(await measureSeconds(() => getCommandOutput(process.execPath, args, { env: hub.login })));
  }
  await hub.stop();
  const bare = getPercentile(runs[0].times, 0.5);
  const rows = runs.map(({ name, times }) => {
    const median = getPercentile(times, 0.5);
    return [name, { ms: 1000 * median, 'over node': median / bare }];
  });
  printTable('Wall time of a command, median of 25', Object.fromEntries(rows));
});
