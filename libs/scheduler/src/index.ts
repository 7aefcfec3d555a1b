export { SchedulerState, HEADER_FIELD } from './scheduler-state.js';
export { listBusyClusters, listUnfinishedClusters, releaseClusters } from './claims.js';
export { dispatchTasks } from './dispatch.js';
export { findRollbackWorkItem, getWorkKey } from './cluster-state.js';
export * from './types.js';
export {
  admitTask,
  canStartBatch,
  openWorkItem,
  applyTaskResult,
  setBlockedBy,
  findTaskEntry,
  type WindowDecision,
  type TaskResult,
} from './task-results.js';
export { resetAfterRestore } from './restore.js';
export { describeSkew, violatesSkew } from './skew.js';
export { getClusterStatuses, getRolloutStatus } from './status.js';
export {
  ROLLOUT_COMMANDS,
  approveStage,
  beginRollout,
  listDueEntries,
  clearWindowBlocks,
  resolveApprovalStage,
} from './commands.js';
export { isTaskDue } from './task-timing.js';
export * from './windows/index.js';
