import { deflateRawSync, inflateRawSync } from 'node:zlib';
import type { CrdRollback, KubeObject, ObjectIdentity } from '#objects';
import type { ValidationContext } from './validation/context.js';

/** The write order of a hop, after its CRDs. The objects of one stage are written concurrently. */
export const STAGES = [
  'namespaces',
  'configuration',
  'bindings',
  'servers',
  'server-services',
  'registrations',
  'workloads',
  'services',
] as const;
export type ApplyStage = (typeof STAGES)[number];

/** One object before and after a hop, in writable form. An absent side means that it does not exist. */
export interface ObjectTransition {
  stage: ApplyStage;
  before?: KubeObject;
  after?: KubeObject;
}

export interface ObjectChange extends ObjectTransition {
  after: KubeObject;
  /** The object as read from the cluster. */
  live?: KubeObject;
  /** An immutable field changes, so the object is deleted and re-created. */
  replace?: boolean;
}

export interface CrdChange {
  live?: KubeObject;
  target: KubeObject;
  writes: boolean;
  needsFinalize: boolean;
}

/** An object whose health is awaited, whether it is written or not. */
export interface HealthTarget {
  stage: ApplyStage;
  /** The live object, or only its identity in a rollback change set, which is stored. */
  object: KubeObject;
}

/** The writes and health waits of an upgrade or a rollback. */
export interface ChangeSet {
  edits: ObjectChange[];
  /** Removals of webhook entries, written before their server changes. */
  withdrawals: ObjectChange[];
  /** The live objects to delete. */
  removals: KubeObject[];
  /** Replaced workloads, before the replacement. Their orphaned ReplicaSets or pods are pruned. */
  superseded: KubeObject[];
  watched: HealthTarget[];
  /** Keys of objects that were not healthy beforehand, and are not waited for. */
  tolerated: string[];
}

/** An object that the workload `by` requires and that the release does not contain. */
export interface MissingDependency {
  object: ObjectIdentity;
  by: string;
}

/** A workload that is rolled because its configuration changes. */
export interface Restart {
  workload: ObjectIdentity;
  /** The value of the pod template annotation that rolls it. */
  revision: string;
}

export interface UpgradeChangeSet extends ChangeSet {
  direction: 'forward';
  version: string;
  crds: CrdChange[];
  needs: MissingDependency[];
  validation: ValidationContext;
  /** Already included in `edits`. Listed for the Helm driver, since Helm does not write them. */
  restarts?: Restart[];
  /** Keys of dropped objects that stay because of `prefer: local`. */
  retainedKeys?: string[];
}

export interface RollbackChangeSet extends Pick<ChangeSet, 'watched' | 'tolerated'> {
  direction: 'undo';
  crds: CrdRollback[];
  /** The transitions of the hop to roll back, encoded by `packTransitions`. */
  transitions: string;
}

/** Compresses `transitions`, which are stored per cluster. `before` and `after` are similar, so they shrink tenfold. */
export function packTransitions(transitions: ObjectTransition[]): string {
  const stripped = transitions.map(({ stage, before, after }) => ({ stage, before, after }));
  return deflateRawSync(JSON.stringify(stripped)).toString('base64');
}

export function unpackTransitions(packed: string): ObjectTransition[] {
  return JSON.parse(inflateRawSync(Buffer.from(packed, 'base64')).toString()) as ObjectTransition[];
}

export type ManifestChange = UpgradeChangeSet | RollbackChangeSet;

export interface ManifestCheckpoint {
  variables: unknown;
  moves: Record<string, string>;
  /** Objects to replace. One that is missing after a crash must not be treated as omitted by the cluster. */
  replaced: KubeObject[];
  tolerated: string[];
  /** Keys of dropped objects whose local changes the hop carries over to a successor. */
  renamedKeys?: string[];
  /** `Restart.revision` by workload key. */
  restartRevisions?: Record<string, string>;
}
