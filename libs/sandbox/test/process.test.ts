import { existsSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { startProcess, createTemporaryDirectory } from '#sandbox';
import { isAlive, SANDBOX_BUILD } from '#test';

describe('a sandbox process', () => {
  it('exits with its children, and its temporary directory is removed, when its parent is killed', async () => {
    const script = `
      import * as sandbox from ${JSON.stringify(SANDBOX_BUILD)};
      const child = sandbox.startProcess('sh', ['-c', 'sleep 600 & echo $!; wait']);
      const grandchild = Number(await child.waitFor('a pid', child.output));
      console.log(JSON.stringify({ pids: [child.pid, grandchild], directory: sandbox.${createTemporaryDirectory.name}('x').path }));`;
    const parent = startProcess(process.execPath, ['--input-type=module', '-e', script]);
    const { pids, directory } = JSON.parse(await parent.waitFor('its report', parent.output));
    expect([...pids.map(isAlive), existsSync(directory)]).toEqual([true, true, true]);
    await parent.stop('SIGKILL');
    await expect.poll(() => [...pids.map(isAlive), existsSync(directory)]).toEqual([false, false, false]);
  });

  it('rejects a wait immediately, with its output, when it exits', async () => {
    const child = startProcess('sh', ['-c', 'echo no such flag >&2; exit 2']);
    await expect(child.waitFor('a port', () => false)).rejects.toThrow(/exited.*\nno such flag/);
  });
});
