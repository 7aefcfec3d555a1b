export {
  hasConversionWebhook,
  type Crd,
  findReadableVersion,
  getStorageVersion,
  getStoredVersions,
  getCustomResourceType,
  findCrdVersion,
  withSpec,
} from './crd.js';
export { ViolationCollector, type ObjectValidation, planObjectValidations } from './object-validation.js';
export { isWellFormedCrd, describeNewerCrd, planCrd } from './plan.js';
export {
  hasCrdChanges,
  withMigrationVersion,
  type CrdMigrationPlan,
  planCrdMigration,
  planReversibleMigration,
  toWritableCrd,
} from './migration-plan.js';
export { buildDryRunCrd } from './dry-run.js';
export * from './rollback.js';
