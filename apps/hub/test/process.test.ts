import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readFile, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterEach, beforeEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { runHub, type HubOptions } from '#hub';
import { findFreePort, createTemporaryDirectory } from '#sandbox';
import { isAlive, startHub, startValkey } from '#test';
import { runWorker } from '#worker';
import { lockDirectory } from '../src/data-directory/lock.js';
import { buildResource, silentLogger, startApi } from './support.js';

let data: string;
beforeEach(() => {
  const directory = createTemporaryDirectory('data');
  data = directory.path;
  onTestFinished(directory.remove);
});
afterEach(() => vi.unstubAllEnvs());

async function startTestHub(options: Partial<HubOptions> = {}) {
  const api = await startApi({ data, ...options });
  onTestFinished(api.stop);
  return api;
}
const expectStartFailure = (options: Partial<HubOptions> = {}) =>
  expect(runHub({ data, port: 0, worker: false, log: silentLogger, ...options })).rejects;
const readRedisPid = async (directory = data) =>
  Number(await readFile(join(directory, 'redis', 'redis.pid'), 'utf8'));
const freeze = buildResource('Window', 'kept', { freeze: true });

describe('the data directory', () => {
  it('is private, and keeps token, key and data across restarts', async () => {
    const directory = join(data, 'new');
    const first = await startTestHub({ data: directory });
    await first.call('PUT /windows/kept', freeze);
    const modes = ['', 'admin.token', 'key', 'redis'].map(
      async (name) => (await stat(join(directory, name))).mode & 0o777,
    );
    expect(await Promise.all(modes)).toEqual([0o700, 0o600, 0o600, 0o700]);
    expect(await readFile(join(directory, 'hub.url'), 'utf8')).toBe(`${first.hub.url}\n`);

    const pid = await readRedisPid(directory);
    await first.stop();
    await expect.poll(() => isAlive(pid)).toBe(false);
    expect(existsSync(join(directory, 'hub.url'))).toBe(false);

    const second = await startTestHub({ data: directory });
    expect(second.hub.token).toBe(first.hub.token);
    expect((await second.call('GET /windows/kept')).status).toBe(200);
  });

  it('may have a path too long for a socket, with special characters', async () => {
    const api = await startTestHub({ data: join(data, 'my hub? 100%', 'x'.repeat(120)) });
    expect((await api.call('PUT /windows/kept', freeze)).status).toBe(200);
  });

  it('refuses a second hub, and leaves the first running', async () => {
    const first = await startTestHub();
    await expectStartFailure().toThrow(`already running on the data directory ${data}, at ${first.hub.url}`);
    expect((await first.call('PUT /windows/kept', freeze)).status).toBe(200);
    expect(existsSync(join(data, 'hub.url'))).toBe(true);
  });

  it('is never locked by two hubs that start concurrently', async () => {
    for (let iteration = 0; iteration < 20; iteration++) {
      const acquiredLocks = (await Promise.all([1, 2, 3].map(() => lockDirectory(data)))).filter(Boolean);
      expect(acquiredLocks.length).toBeLessThan(2);
      await acquiredLocks[0]?.();
    }
  });

  it('has no key file if FLEETSTEP_KEY is set, and no other key decrypts the data', async () => {
    const key = randomBytes(32).toString('base64');
    vi.stubEnv('FLEETSTEP_KEY', key);
    await (await startTestHub()).stop();
    expect(existsSync(join(data, 'key'))).toBe(false);

    vi.stubEnv('FLEETSTEP_KEY', '');
    await expectStartFailure().toThrow('contains encrypted data, but no key');
    vi.stubEnv('FLEETSTEP_KEY', randomBytes(32).toString('base64'));
    await expectStartFailure().toThrow('encrypted with another key');
    vi.stubEnv('FLEETSTEP_KEY', key);
    await startTestHub();
  });
});

describe('a failed start', () => {
  it.each([
    ['PATH', '/nowhere', 'apt install redis-server'],
    ['FLEETSTEP_KEY', 'c2hvcnQ=', 'FLEETSTEP_KEY must contain 32 bytes in base64'],
    ['FLEETSTEP_ADMIN_TOKEN', 'short', 'at least 16'],
  ])('suggests a fix for %s=%s, and unlocks the directory', async (name, value, remedy) => {
    vi.stubEnv(name, value);
    await expectStartFailure().toThrow(remedy);
    vi.unstubAllEnvs();
    await startTestHub();
  });

  it('stops the embedded Redis if the port is in use', async () => {
    const other = await startTestHub({ data: join(data, 'other') });
    await expectStartFailure({ port: Number(new URL(other.hub.url).port) }).toThrow(
      'the port is already in use',
    );
    await expect.poll(() => existsSync(join(data, 'redis', 'redis.pid'))).toBe(false);
  });

  it('shows why Redis did not load its data', async () => {
    await (await startTestHub()).stop();
    await writeFile(join(data, 'redis', 'appendonlydir', 'appendonly.aof.manifest'), 'damaged\n');
    await expectStartFailure().toThrow(/did not start[^]*manifest/);
  });

  it('names an invalid directory, URL or server, but no password', async () => {
    await writeFile(join(data, 'file'), '');
    await expectStartFailure({ data: join(data, 'file') }).toThrow('cannot be the data directory');
    await expectStartFailure({ redis: 'localhost:6379' }).toThrow('The Redis URL is not valid');
    await expectStartFailure({ redis: `redis://:hunter2@127.0.0.1:${await findFreePort()}` }).toThrow(
      /^Cannot connect to Redis(?!.*hunter2)/,
    );
  });

  it('tells a worker where the key is', async () => {
    await expect(runWorker({ redis: 'redis://127.0.0.1:1', data, log: silentLogger })).rejects.toThrow(
      'Set FLEETSTEP_KEY',
    );
  });
});

describe('when a process dies', () => {
  it('restarts the embedded Redis with every acknowledged write', async () => {
    const api = await startTestHub();
    await api.call('PUT /windows/kept', freeze);
    const pid = await readRedisPid();
    process.kill(pid, 'SIGKILL');
    await expect.poll(() => readRedisPid()).not.toBe(pid);
    await expect.poll(async () => (await api.call('GET /windows/kept')).status).toBe(200);
  });

  it('adopts the embedded Redis of a killed hub, and stops it at shutdown', async () => {
    const hub = await startHub({ worker: false });
    onTestFinished(hub.stop);
    const pid = await readRedisPid(hub.data);
    await hub.process().stop('SIGKILL');

    const next = await startTestHub({ data: hub.data });
    expect(await readRedisPid(hub.data)).toBe(pid);
    await next.stop();
    await expect.poll(() => isAlive(pid)).toBe(false);
  });

  it('is alive but not ready while a shared Redis is unreachable, and two hubs share it after recovery', async () => {
    const valkey = await startValkey();
    onTestFinished(valkey.stop);
    vi.stubEnv('FLEETSTEP_KEY', randomBytes(32).toString('base64'));
    vi.stubEnv('FLEETSTEP_ADMIN_TOKEN', 'one-token-for-both-hubs');
    const one = await startTestHub({ redis: valkey.url });
    const two = await startTestHub({ redis: valkey.url, data: join(data, 'two') });
    expect(two.hub.token).toBe('one-token-for-both-hubs');
    const getProbeStatus = async (path: string) => (await fetch(one.hub.url + path)).status;

    await valkey.kill();
    await expect.poll(() => getProbeStatus('/readyz')).toBe(503);
    expect(await getProbeStatus('/healthz')).toBe(200);
    expect((await one.call('GET /windows')).body).toMatchObject({
      status: 503,
      detail: expect.stringContaining('Redis'),
    });

    await valkey.restart();
    await expect.poll(() => getProbeStatus('/readyz')).toBe(200);
    await one.call('PUT /windows/kept', freeze);
    expect((await two.call('GET /windows/kept')).status).toBe(200);
  });
});
