import { randomBytes } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { findFreePort, startProcess, startValkey, createTemporaryDirectory } from '#sandbox';
import { toOutageError, Store } from '#store';

const createScriptError = (text) =>
  new Error(`ERR Error running script (call to f_36fa1b2e): @user_script:1: @user_script: 1: ${text}`);

test('recognizes an outage in a Redis 6.2 script error, and ignores other script errors', () => {
  expect(
    toOutageError(createScriptError("-OOM command not allowed when used memory > 'maxmemory'."))?.message,
  ).toContain('out of memory');
  expect(
    toOutageError(createScriptError("-READONLY You can't write against a read only replica."))?.message,
  ).toContain('cannot reach Redis');
  expect(toOutageError(createScriptError('Unknown Redis command called from Lua script'))).toBeUndefined();
});

test('calls fail while every sentinel is unreachable, and succeed once one restarts', async () => {
  const [valkey, port] = await Promise.all([startValkey(), findFreePort()]);
  const file = join(createTemporaryDirectory('sentinel').path, 'sentinel.conf');
  await writeFile(file, `bind 127.0.0.1\nport ${port}\nsentinel monitor main 127.0.0.1 ${valkey.port} 1\n`);
  const startSentinel = async () => {
    const started = startProcess('valkey-server', [file, '--sentinel']);
    onTestFinished(() => started.stop());
    await started.waitFor('the sentinel', () => started.output().includes('+monitor'));
    return started;
  };
  const sentinel = await startSentinel();
  const store = await Store.open({ url: `redis+sentinel://127.0.0.1:${port}/main`, key: randomBytes(32) });
  onTestFinished(() => store.close().finally(valkey.stop));
  const countWindows = () => store.windows.count().catch((error) => toOutageError(error)?.kind);

  await sentinel.stop();
  await valkey.restart();
  expect(await countWindows()).toBe('unavailable');
  await startSentinel();
  await expect.poll(countWindows).toBe(0);
});
