import { expect, test } from 'vitest';
import { createHop, type createDriverHarness, toStoredForm } from './driver-harness.js';

export const [OLD, NEW, BROKEN] = ['v1.0.0', 'v1.1.0', 'v1.1.1'];

/** A product with the releases OLD and NEW, and BROKEN, which never becomes healthy. */
export interface DriverFixture extends ReturnType<typeof createDriverHarness> {
  /** Installs a release by other means than the driver, and waits until it is healthy. */
  install(version: string): Promise<void>;
  /** The product's configuration, without the fields that differ between two equal installations. */
  snapshot(): Promise<unknown>;
  /** How many writes the driver has made. */
  writeCount(): Promise<number>;
  /** Makes the running workload crash. */
  sabotage(): Promise<void>;
}

/** Defines the tests that every driver must pass. `create` returns a product that is not installed yet. */
export function defineDriverContractTests(create: () => Promise<DriverFixture>) {
  const createInstalled = async (version: string) => {
    const subject = await create();
    await subject.install(version);
    return subject;
  };
  const upgrade = createHop(OLD, NEW);

  test.concurrent('observes the installed version, regardless of the hint', async () => {
    const subject = await create();
    expect(await subject.observe()).toMatchObject({ installed: false, versions: [] });
    await subject.install(OLD);
    for (const hint of [undefined, OLD, NEW, 'v9.9.9']) {
      expect(await subject.observe(hint)).toEqual({
        installed: true,
        versions: [OLD],
        health: { state: 'healthy' },
      });
    }
  });

  test.concurrent('plans without writing, and prepares deterministically', async () => {
    const subject = await createInstalled(OLD);
    const [first, second] = [await subject.plan([upgrade]), await subject.plan([upgrade])];
    expect(first.refusals).toEqual([]);
    expect(first.diff()).not.toEqual([]);
    expect(second.diff()).toEqual(first.diff());
    expect(await subject.writeCount()).toBe(0);
  });

  test.concurrent('upgrades to the state of a fresh install, and is idempotent', async () => {
    const [subject, fresh] = await Promise.all([createInstalled(OLD), createInstalled(NEW)]);
    const { change, progress } = await subject.run(upgrade, { phase: 'apply' });
    expect(progress.state).toBe('healthy');
    expect((await subject.execute(change, { phase: 'settle' })).state).toBe('healthy');
    expect((await subject.observe(OLD)).versions).toEqual([NEW]);
    expect(await subject.snapshot()).toEqual(await fresh.snapshot());

    const writes = await subject.writeCount();
    expect((await subject.execute(change)).state).toBe('healthy');
    for (const again of [upgrade, createHop(NEW, NEW)])
      expect((await subject.run(again)).progress.state).toBe('healthy');
    expect(await subject.writeCount()).toBe(writes);
  });

  test.concurrent('installs', async () => {
    const [subject, fresh] = await Promise.all([create(), createInstalled(NEW)]);
    expect((await subject.run({ to: NEW })).progress.state).toBe('healthy');
    expect(await subject.snapshot()).toEqual(await fresh.snapshot());
  });

  test.concurrent('fails a broken release with the reason, and rolls it back', async () => {
    const subject = await createInstalled(OLD);
    const before = await subject.snapshot();
    const result = await subject.run(createHop(OLD, BROKEN));
    expect(result.progress).toMatchObject({ state: 'failed', reason: expect.stringMatching(/\w/) });
    expect((await subject.rollback(result)).state).toBe('healthy');
    expect(await subject.snapshot()).toEqual(before);
  });

  test.concurrent('rolls back a hop that has not started, and a completed one', async () => {
    const subject = await createInstalled(OLD);
    const before = await subject.snapshot();
    expect((await subject.rollback(await subject.plan([upgrade]))).state).toBe('healthy');
    expect(await subject.writeCount()).toBe(0);
    expect((await subject.rollback(await subject.run(upgrade))).state).toBe('healthy');
    expect(await subject.snapshot()).toEqual(before);
  });

  test.concurrent('upgrades and rolls back despite a crash after each write', async () => {
    const [subject, fresh] = await Promise.all([createInstalled(OLD), createInstalled(NEW)]);
    const before = await subject.snapshot();
    const first = await subject.plan([upgrade]);
    const retryUntilDone = async (attempt: () => Promise<{ state: string }>) => {
      for (let crashCount = 0; crashCount < 100; crashCount++) {
        const progress = await attempt().catch((error) => void expect(error.message).toBe('killed'));
        if (progress) return { ...progress, deaths: crashCount };
      }
      throw new Error('It makes no progress.');
    };
    const createCrashOptions = () => ({ writer: subject.dyingWriter(1) });

    const upgraded = await retryUntilDone(
      async () => (await subject.run(upgrade, createCrashOptions(), toStoredForm(first.checkpoint))).progress,
    );
    expect(upgraded.state).toBe('healthy');
    expect(upgraded.deaths).toBeGreaterThan(0);
    expect(await subject.snapshot()).toEqual(await fresh.snapshot());
    expect((await retryUntilDone(() => subject.rollback(first, createCrashOptions()))).state).toBe('healthy');
    expect(await subject.snapshot()).toEqual(before);
  });

  test.concurrent('rejects with the abort reason when its signal aborts', async () => {
    const subject = await createInstalled(OLD);
    const stop = new AbortController();
    const reason = new Error('aborted by the test');
    const options = { signal: stop.signal, report: () => stop.abort(reason) };
    await expect(subject.run(upgrade, options)).rejects.toBe(reason);
    expect((await subject.observe()).versions).toEqual([OLD]);
  });

  test.concurrent('detects a crash during a soak', async ({ expect }) => {
    const subject = await createInstalled(NEW);
    const since = Date.now() - 1000;
    expect(await subject.probe(NEW, since)).toBeUndefined();
    await subject.sabotage();
    await expect.poll(() => subject.probe(NEW, since)).toMatchObject({ reason: expect.stringMatching(/\w/) });
  });
}
