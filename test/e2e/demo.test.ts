import { readdir } from 'node:fs/promises';
import { describe, expect, it } from 'vitest';
import { getCommandOutput, createTemporaryDirectory } from '#sandbox';
import { isAlive, startCli } from '#test';

async function listChildPids(parent: number) {
  const rows = (await getCommandOutput('ps', ['-A', '-o', 'ppid=,pid=,args=']))
    .split('\n')
    .map((row) => row.trim().split(/\s+/));
  return rows
    .filter(([ppid]) => Number(ppid) === parent)
    .map(([, pid, program]) => ({ pid: Number(pid), program }));
}

describe('fleetstep demo', () => {
  it('upgrades three control planes, then exits and leaves nothing behind', async () => {
    const scratch = createTemporaryDirectory('tmp').path;
    const demo = startCli(['demo'], { TMPDIR: scratch });
    await demo.waitFor('its first command', () => demo.output().includes('$ fleetstep'));
    const children = await listChildPids(demo.pid);
    expect(children.filter(({ program }) => program === 'kube-apiserver')).toHaveLength(3);

    expect(await demo.exited, demo.output()).toBe(0);
    const [, before, after] = demo.output().split('$ fleetstep versions');
    expect(before).toMatch(/prod-eu .*v1\.1\.3/);
    for (const name of ['staging', 'prod-eu', 'prod-us'])
      expect(after).toMatch(new RegExp(`${name} .*v1\\.3\\.10`));
    expect(after).toMatch(/controller:v1\.3\.10 .*--region=eu/);
    expect(after).toMatch(/dashboard was at http:\/\/127\.0\.0\.1:\d+/);
    await expect.poll(() => children.filter(({ pid }) => isAlive(pid))).toEqual([]);
    await expect.poll(() => readdir(scratch)).toEqual([]);
  });
});
