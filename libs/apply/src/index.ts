export {
  type ManifestChange,
  type ManifestCheckpoint,
  type ObjectChange,
  type ObjectTransition,
  packTransitions,
  type RollbackChangeSet,
  unpackTransitions,
  type UpgradeChangeSet,
} from './change-set.js';
export { indexByKey, mapConcurrently, type ObjectMap } from './collections.js';
export { combineRollbackChangeSets } from './combine-rollbacks.js';
export { updateLiveCrd, writeCrd } from './crd/live-crd.js';
export { validateChanges, FORBIDDEN_REMEDY } from './validation/validate-changes.js';
export { applyStages, requireHealthy, type HealthyResult } from './execute/apply-stages.js';
export type { ApplyContext } from './execute/context.js';
export { EarlyExit } from './execute/early-exit.js';
export { executeChange, finalizeDropped, toExecuteResult } from './execute/execute.js';
export {
  isDeletedByHop,
  type RevertedObject,
  revertFields,
  selectLaterFields,
} from './execute/later-changes.js';
export { deleteObjects } from './execute/prune.js';
export { type Retry, retryExtensionFailures, withRetries } from './execute/retry.js';
export { rollBackHop } from './execute/rollback.js';
export { writeObject } from './execute/write.js';
export { diagnoseFailure, buildPodQuery } from './health/diagnostics.js';
export { executeVerified, observeHealth, probePart } from './health/index.js';
export { findMarkerRevert } from './health/marker-reverts.js';
export {
  describeVersionChange,
  describeWriter,
  findVersionField,
  getVersionFields,
  getWrittenVersionFields,
  hasForeignManager,
  hasSameVersion,
  type VersionField,
} from './health/reverts.js';
export {
  isDataKind,
  toIdentity,
  isApiService,
  isBuiltIn,
  isJob,
  isNamespace,
  isSecret,
  isWebhookConfiguration,
  getDefinedKind,
  getTypeKey,
} from './kinds.js';
export { createConflictResolver } from './prepare/conflicts.js';
export { listDefinedTypes } from './prepare/dependencies.js';
export { refuseOtherOwners } from './prepare/external-managers.js';
export { prepareFromBase } from './prepare/merge-base.js';
export { createImageRedirect, type ImageRedirect } from './prepare/mirrors.js';
export { isExpiringJob } from './prepare/omitted-objects.js';
export { prepareHop } from './prepare/prepare.js';
export { findRenames, type WorkloadRename } from './prepare/renames.js';
export { withRevision } from './prepare/restarts.js';
export { fetchLive } from './read/fetch.js';
export { type BaseCheckpoint, type BaseState, readBaseState, type ReleaseStore } from './read/merge-base.js';
export { findNamespaceMapping } from './read/namespace-mapping.js';
export { loadRelease, type NamespaceMapping, type ReleaseLoader } from './read/releases.js';
export { type ManifestState, readState } from './read/state.js';
export { formatLabelSelector } from './selectors.js';
export {
  type BatchGate,
  type DriverContext,
  type ExecuteOptions,
  type ExecuteResult,
  type Hop,
  type HopFailure,
  type HopPhase,
  type PreparedHop,
  type ResolvedConflict,
} from './types.js';
export { collectRefusals, type Validation } from './validation/collect.js';
export { checkPods } from './validation/dry-run.js';
export { createAdmissionScopes } from './validation/pod-admission.js';
export { hasVersionMarker, getVersionMarkers, type VersionMarker, listMarkerVersions } from './versions.js';
