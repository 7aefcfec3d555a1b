import { expect, test } from 'vitest';
import { runSubprocess, type SubprocessOptions } from '../src/subprocess.js';

const runShell = (script: string, options: Partial<SubprocessOptions> = {}): Promise<Buffer> =>
  runSubprocess('/bin/sh', ['-c', script], { env: { PATH: process.env.PATH }, ...options });

test('returns stdout unchanged, passes input and inherits no environment', async () => {
  expect(String(await runShell('cat; echo "[$HOME]"', { input: 'text' }))).toBe('text[]\n');
});

test('ignores input that the process does not read', async () => {
  expect(String(await runShell('echo done', { input: 'x'.repeat(2 ** 22) }))).toBe('done\n');
});

test.each([
  ['echo error >&2; exit 3', {}, { reason: 'failed', code: 3, stderr: 'error\n' }],
  ['kill -TERM $$', {}, { reason: 'failed', code: 'SIGTERM' }],
  ['sleep 5; true', { timeoutMs: 100 }, { reason: 'timeout' }],
  ['echo 12345; sleep 5; true', { maxOutputBytes: 4 }, { reason: 'output-limit' }],
])('reports the failure of "%s" without waiting for descendants', async (script, options, expected) => {
  const startedAt = Date.now();
  await expect(runShell(script, options)).rejects.toMatchObject(expected);
  expect(Date.now() - startedAt).toBeLessThan(4000);
});

test('reports ENOENT for a missing executable', async () => {
  await expect(runSubprocess('/nonexistent/executable', [], { env: {} })).rejects.toMatchObject({
    code: 'ENOENT',
  });
});

test('throws the abort reason', async () => {
  const signal = AbortSignal.timeout(100);
  await expect(runShell('sleep 5', { signal })).rejects.toMatchObject({ name: 'TimeoutError' });
});
