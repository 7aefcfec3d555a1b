import { setTimeout as sleep } from 'node:timers/promises';
import { getApiGroup, isCrd, type KubeObject, getValueAt } from '#objects';
import { hasStatus } from './errors.js';
import type { ApiRequest, ApiTransport } from './transport.js';

const PROPAGATION_TIMEOUT_MS = 5000;
const RETRY_DELAY_MS = 100;

/**
 * Briefly after a CRD update, the server still uses the old schema and silently prunes new fields. The end of
 * that period is not observable, so for `PROPAGATION_TIMEOUT_MS` objects are sent with strict field validation,
 * and retried if rejected.
 */
export class SchemaPropagationWaiter {
  /** By API group, in epoch milliseconds. */
  private readonly deadlineByGroup = new Map<unknown, number>();

  constructor(private readonly transport: ApiTransport) {}

  async write(object: KubeObject, request: ApiRequest): Promise<KubeObject> {
    const isFullWrite = request.method !== 'PATCH' && !request.query?.dryRun;
    while (isFullWrite && Date.now() < (this.deadlineByGroup.get(getApiGroup(object)) ?? 0)) {
      try {
        return await this.transport.requestJson({
          ...request,
          query: { ...request.query, fieldValidation: 'Strict' },
        });
      } catch (error) {
        if (!hasStatus(error, 400, 422)) throw error;
      }
      await sleep(RETRY_DELAY_MS);
    }
    const written = await this.transport.requestJson<KubeObject>(request);
    if (isFullWrite && isCrd(object) && request.method === 'PUT') {
      this.deadlineByGroup.set(getValueAt(object, 'spec', 'group'), Date.now() + PROPAGATION_TIMEOUT_MS);
    }
    return written;
  }
}
