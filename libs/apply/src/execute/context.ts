import type { KubeReader } from '#kube';
import type { HopTracker } from '../health/tracker.js';
import type { ExecuteOptions } from '../types.js';

export interface ApplyContext extends ExecuteOptions {
  reader: KubeReader;
  /** Shared by the health waits of one hop or rollback. */
  tracker?: HopTracker;
}
