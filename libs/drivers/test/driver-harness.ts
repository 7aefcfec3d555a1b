import type { ExecuteOptions, Driver, Hop, ExecuteResult, DriverContext } from '#drivers';
import type { KubeWriter } from '#kube';

/** Calls `driver` with one `driverContext`, as the engine does. */
export function createDriverHarness(
  driver: Driver,
  driverContext: DriverContext,
  writer: (guard: () => void) => KubeWriter,
) {
  async function plan(hops: Hop[], checkpoint?: unknown) {
    let state = await driver.read(driverContext, hops, checkpoint);
    const steps = hops.map((createHop, index) => {
      const prepared = driver.prepare(driverContext, createHop, state, index === 0 ? checkpoint : undefined);
      state = prepared.after;
      return prepared;
    });
    const checked = await driver.check(
      driverContext,
      steps.map(({ change }) => change),
    );
    return { ...steps[0]!, steps, refusals: [...steps.flatMap(({ refusals }) => refusals), ...checked] };
  }

  async function execute(change: unknown, options: Partial<ExecuteOptions> = {}): Promise<ExecuteResult> {
    const attempt: ExecuteOptions = {
      writer: writer(() => {}),
      phase: 'both',
      timeout: 120_000,
      signal: new AbortController().signal,
      report() {},
      ...options,
    };
    let progress = await driver.execute(driverContext, change, attempt);
    while (progress.state === 'working')
      progress = await driver.execute(driverContext, change, { ...attempt, cursor: progress.cursor });
    return progress;
  }

  /** Runs a hop that must not be refused. */
  async function run(createHop: Hop, options?: Partial<ExecuteOptions>, checkpoint?: unknown) {
    const planned = await plan([createHop], checkpoint);
    if (planned.refusals.length > 0) throw new Error(`Refused: ${JSON.stringify(planned.refusals)}`);
    return { ...planned, progress: await execute(planned.change, options) };
  }

  return {
    driverContext,
    plan,
    execute,
    run,
    rollback: ({ rollback }: { rollback: unknown }, options?: Partial<ExecuteOptions>) =>
      execute(toStoredForm(rollback), options),
    check: (changes: unknown[]) => driver.check(driverContext, changes),
    observe: (hint?: string) => driver.observe(driverContext, hint),
    probe: (version: string, since: number) => driver.probe(driverContext, version, since),
    /** A writer that simulates a crash before request number `count`, counted from 0. */
    dyingWriter(count: number) {
      let remainingCount = count;
      return writer(() => {
        if (remainingCount-- <= 0) throw new Error('killed');
      });
    },
  };
}

export const toStoredForm = (value: unknown) => value && JSON.parse(JSON.stringify(value));
export const createHop = (from: string, to: string): Hop => ({ from, base: from, to });
