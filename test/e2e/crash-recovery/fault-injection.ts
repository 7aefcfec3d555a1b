import { readFile } from 'node:fs/promises';
import { expect } from 'vitest';
import { createKubeClient, isTransientError } from '#kube';
import { createTemporaryDirectory } from '#sandbox';
import { createHop, toStoredForm } from '../../../libs/drivers/test/driver-harness.js';
import { type Fault, startFaultProxy } from './fault-injection-proxy.js';

const STATUSES: Fault['status'][] = [503, 500, 'reset', 504, 429];
const MAX_ATTEMPT_COUNT = 4;
const UPGRADE = createHop('v1.0.0', 'v1.1.0');

/** Calls a driver as the engine does: again after a transient error or a stale read. */
async function runUntilFinished(attempt: () => Promise<any>): Promise<any> {
  for (let attemptCount = 0; attemptCount < MAX_ATTEMPT_COUNT; attemptCount++) {
    const progress = await attempt().catch((error) => {
      if (!isTransientError(error)) throw error;
    });
    if (progress && progress.state !== 'stale') return progress;
  }
  throw new Error(`One fault failed ${MAX_ATTEMPT_COUNT} attempts.`);
}

export interface FaultSweep {
  /** Scenarios with v1.0.0 installed. They share the request indexes between them. */
  scenarios: any[];
  expectVersion(scenario: any, version: string, label: string): Promise<void>;
}

/**
 * For each index, makes a hop and its rollback with a fault at the request of that index in each, until neither
 * sends that many. A write is applied, and its response is lost. Returns the requests that failed.
 */
export async function injectFaultAtEachRequest({ scenarios, expectVersion }: FaultSweep) {
  const failedRequests = { hop: [] as string[], rollback: [] as string[] };
  let nextIndex = 0;

  async function runLane(scenario: any): Promise<void> {
    const directory = createTemporaryDirectory('faults');
    const proxy = await startFaultProxy(scenario.sandbox, directory.path);
    const kubeconfig = await readFile(proxy.kubeconfig, 'utf8');

    /** Returns whether the phase sent a request with this index. */
    async function runPhase(
      phase: 'hop' | 'rollback',
      index: number,
      attempt: (options: any) => Promise<any>,
    ) {
      // A new connection repeats discovery. Without the transport's retries, each fault reaches the driver.
      const connection = createKubeClient(kubeconfig, undefined, { timeouts: { retry: 0 } });
      scenario.driverContext.reader = connection.reader;
      let requestCount = 0;
      let label = `${phase} without a fault`;
      proxy.getFault = ({ method, url, isWrite }) => {
        if (requestCount++ !== index) return undefined;
        const status = STATUSES[index % STATUSES.length]!;
        label = `${status} at ${method} ${url} of the ${phase}`;
        failedRequests[phase].push(`${method} ${url}`);
        return { status, isApplied: isWrite };
      };
      const options = { writer: connection.writer(() => {}) };
      const progress = await runUntilFinished(() => attempt(options)).finally(() => connection.close());
      expect([progress.reason, progress.notes, progress.state], label).toEqual([
        undefined,
        undefined,
        'healthy',
      ]);
      await expectVersion(scenario, phase === 'hop' ? UPGRADE.to : UPGRADE.from!, label);
      return requestCount > index;
    }

    try {
      for (let isInjected = true; isInjected;) {
        const index = nextIndex++;
        let first: any;
        const isInHop = await runPhase('hop', index, async (options) => {
          const planned = await scenario.plan([UPGRADE], toStoredForm(first?.checkpoint));
          expect(planned.refusals).toEqual([]);
          first ??= planned;
          return scenario.execute(planned.change, options);
        });
        const isInRollback = await runPhase('rollback', index, (options) =>
          scenario.rollback(first, options),
        );
        isInjected = isInHop || isInRollback;
      }
    } finally {
      proxy.stop();
      await directory.remove();
    }
  }

  await Promise.all(scenarios.map(runLane));
  return failedRequests;
}
