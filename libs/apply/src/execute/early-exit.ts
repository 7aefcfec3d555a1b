import type { ExecuteResult } from '../types.js';

/** Thrown to end `executeChange` early with `progress` as its result. */
export class EarlyExit extends Error {
  constructor(readonly progress: ExecuteResult) {
    super(progress.state);
  }
}
