import { LRUCache } from 'lru-cache';
import {
  formatIssue,
  LIMITS,
  getPlanFiles,
  UserError,
  validateSchema,
  ValidationError,
  type Part,
} from '#model';
import { getDisplayName, isRecord, getObjectKey, type KubeObject } from '../object.js';
import { parseDocuments } from '../yaml/documents.js';
import { extractObjects } from '../yaml/objects.js';
import { planSchema, type NodePlan } from './schema.js';

const DEFAULT_NAMESPACE = 'system-upgrade';
/** The kinds that are allowed alongside Plans, in creation order. */
const SUPPORTING_KINDS = [
  'Namespace',
  'ServiceAccount',
  'ConfigMap',
  'Secret',
  'ClusterRole',
  'Role',
  'ClusterRoleBinding',
  'RoleBinding',
];
const CLUSTER_SCOPED = ['Namespace', 'ClusterRole', 'ClusterRoleBinding'];

/** The parsed files of a nodes part. */
export interface NodePlanSet {
  /** In execution order. */
  plans: NodePlan[];
  supportingObjects: KubeObject[];
}

const planSetCache = new LRUCache<string, NodePlanSet>({
  maxSize: 8 * LIMITS.resourceBytes,
  sizeCalculation: (_, key) => key.length,
});

/** Throws a UserError that names the file and the field. */
export function getNodePlanSet(part: Part): NodePlanSet {
  const key = JSON.stringify([part.namespace, part.nodes]);
  const set = planSetCache.get(key) ?? parsePlanSet(part);
  planSetCache.set(key, set);
  return set;
}

/** The Plan that this Plan's `prepare` step only waits for, as in k3s-upgrade and rke2-upgrade. */
export function getAwaitedPlan({ spec: { prepare } }: NodePlan): string | undefined {
  const [verb, name, ...rest] = prepare?.args ?? [];
  return verb === 'prepare' && !prepare?.command && rest.length === 0 ? name : undefined;
}

function parsePlanSet(part: Part): NodePlanSet {
  const plans = new Map<string, NodePlan>();
  const supportingObjects = new Map<string, KubeObject>();
  const budget = { bytes: LIMITS.resourceBytes };
  for (const { file, text } of getPlanFiles(part)) {
    for (const parsed of extractObjects(parseDocuments(text, file, budget), file)) {
      const object = normalizeObject(parsed, part.namespace ?? DEFAULT_NAMESPACE);
      const { name } = object.metadata;
      if (SUPPORTING_KINDS.includes(object.kind)) supportingObjects.set(getObjectKey(object), object);
      else if (object.kind !== 'Plan') {
        throwInvalid(
          `${file}: ${getDisplayName(parsed)} is not allowed in a Plan file. Keep only Plans, and the ${SUPPORTING_KINDS.join(', ')} objects that they need.`,
        );
      } else if (plans.has(name))
        throwInvalid(`${file}: a second Plan is named ${name}. Rename or remove one.`);
      else plans.set(name, parsePlan(object, file));
    }
  }
  if (plans.size === 0) {
    const files = getPlanFiles(part).map(({ file }) => file);
    throwInvalid(`${files.join(', ')}: there is no Plan. Name a file with a Plan of upgrade.cattle.io/v1.`);
  }
  const getRank = ({ kind }: KubeObject): number => SUPPORTING_KINDS.indexOf(kind);
  return {
    plans: sortByDependency(plans),
    supportingObjects: [...supportingObjects.values()].sort((a, b) => getRank(a) - getRank(b)),
  };
}

function normalizeObject(object: KubeObject, fallback: string): KubeObject {
  const namespace = CLUSTER_SCOPED.includes(object.kind) ? undefined : object.metadata.namespace || fallback;
  // Drop the server-set metadata of an object that was exported from a cluster.
  const { name, labels, annotations } = object.metadata;
  return withoutNulls({ ...object, metadata: { name, namespace, labels, annotations } }) as KubeObject;
}

/** The API server treats a null field as absent. */
function withoutNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (!isRecord(value)) return value;
  const given = Object.entries(value).filter(([, inner]) => inner !== null && inner !== undefined);
  return Object.fromEntries(given.map(([key, inner]) => [key, withoutNulls(inner)]));
}

function parsePlan(object: KubeObject, file: string): NodePlan {
  try {
    return validateSchema(planSchema, object);
  } catch (error) {
    if (!(error instanceof ValidationError)) throw error;
    const lines = error.issues.map((issue) => `${file}: Plan ${object.metadata.name}: ${formatIssue(issue)}`);
    return throwInvalid(lines.join('\n'));
  }
}

/** Keeps the file order, except that each Plan follows the Plan that it waits for. */
function sortByDependency(plans: Map<string, NodePlan>): NodePlan[] {
  const ordered = new Set<NodePlan>();
  for (const plan of plans.values()) {
    const chain = new Set([plan]);
    for (let name = getAwaitedPlan(plan); name !== undefined;) {
      const awaited = plans.get(name);
      const dependency = `The Plan ${plan.metadata.name} waits for the Plan ${name}`;
      if (!awaited)
        throwInvalid(`${dependency}, which is in none of the part's files. Add it, or remove "prepare".`);
      if (chain.has(awaited)) throwInvalid(`${dependency}, in a cycle. Remove one "prepare".`);
      chain.add(awaited);
      name = ordered.has(awaited) ? undefined : getAwaitedPlan(awaited);
    }
    for (const item of [...chain].reverse()) ordered.add(item);
  }
  return [...ordered];
}

function throwInvalid(message: string): never {
  throw new UserError('invalid', message);
}
