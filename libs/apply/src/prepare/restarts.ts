import { formatList } from '#model';
import {
  diffObjects,
  getDisplayName,
  isWorkload,
  getObjectKey,
  type KubeObject,
  getValueAt,
  toWritable,
} from '#objects';
import type { ObjectChange, ManifestCheckpoint, Restart, ObjectTransition } from '../change-set.js';
import { indexByKey, type ObjectMap, selectLiveObjects } from '../collections.js';
import { toIdentity } from '../kinds.js';
import type { PrepareContext } from './context.js';
import { getConfigData, listStartupInputs, type StartupInput } from './references.js';

/** Pod template annotation. It is not a checksum, which would disclose a Secret's weak values. */
const REVISION_ANNOTATION = 'fleetstep/config-revision';

type UnstagedEdit = Omit<ObjectChange, 'stage'>;

/** A live workload, and whether the next release changes its pod template. */
interface Consumer {
  live: KubeObject;
  isTemplateUnchanged: boolean;
  /** A later part rolls it in this hop. That part is also rolled back first, before the configuration is. */
  isRolledLater?: boolean;
}

interface RestartPlan {
  /** The hop's edits, with the restarts added. */
  edits: UnstagedEdit[];
  restarts: Restart[];
  /** Restarts that only the rollback performs. */
  rollbackTransitions: ObjectTransition[];
  notes: string[];
}

/**
 * Rolls each workload whose pods read a ConfigMap or Secret only at startup, if the hop changes what they read
 * and leaves the pod template as it is.
 */
export function planRestarts(
  context: PrepareContext,
  edits: UnstagedEdit[],
  checkpoint?: ManifestCheckpoint,
): RestartPlan {
  const editsByKey = new Map(edits.map((edit) => [getObjectKey(edit.after), edit]));
  const after = new Map([...context.live, ...indexByKey(edits.map((edit) => edit.after))]);
  const restarts: Restart[] = [];
  const rollbackTransitions: ObjectTransition[] = [];
  const notes: string[] = [];

  for (const consumer of listConsumers(context)) {
    const { live } = consumer;
    const key = getObjectKey(live);
    const edit = editsByKey.get(key);
    const workload = edit?.after ?? live;
    const inputs = findChangedInputs(context, consumer, listStartupInputs(workload), after);
    if (consumer.isRolledLater) {
      const before = withRevision(live, getNextRevision(live, context.hop.from ?? ''));
      if (inputs.length > 0)
        rollbackTransitions.push({ stage: 'workloads', before, after: toWritable(live) });
      continue;
    }
    const needsRestart =
      inputs.length > 0 && !(edit && (edit.replace || hasTemplateChange(live, edit.after)));
    // After a crash the ConfigMap may be written already, and only the checkpoint records that the pods are stale.
    const revision =
      checkpoint?.restartRevisions?.[key] ??
      (needsRestart ? getNextRevision(live, context.hop.to) : undefined);
    if (revision === undefined) continue;
    restarts.push({ workload: toIdentity(live), revision });
    if (getRevision(live) === revision) continue;
    editsByKey.set(key, { live, before: toWritable(live), ...edit, after: withRevision(workload, revision) });
    const sources =
      formatList([...new Set(inputs.map(({ object }) => getDisplayName(object)))]) || 'its configuration';
    notes.push(
      `${getDisplayName(live)} is restarted, as it reads ${sources} only at startup and that changes.`,
    );
  }
  return { edits: [...editsByKey.values()], restarts, rollbackTransitions, notes };
}

/** The workload in writable form, with a pod template that differs for each `revision`. */
export function withRevision(workload: KubeObject, revision: string): KubeObject {
  const { template, ...spec } = toWritable(workload).spec as { template: Partial<KubeObject> };
  const annotations = { ...template.metadata?.annotations, [REVISION_ANNOTATION]: revision };
  const metadata = { ...template.metadata, annotations };
  return { ...toWritable(workload), spec: { ...spec, template: { ...template, metadata } } };
}

function getRevision(workload: KubeObject): string {
  return String(
    getValueAt(workload, 'spec', 'template', 'metadata', 'annotations', REVISION_ANNOTATION) ?? '',
  );
}

/** `VERSION/COUNT`, because one version may be applied again with other variables. */
function getNextRevision(workload: KubeObject, version: string): string {
  const [previousVersion, count] = getRevision(workload).split('/');
  return `${version}/${previousVersion === version ? (Number(count) || 0) + 1 : 1}`;
}

/** This part's workloads that have startup inputs, and those of other parts that read this part's. */
function listConsumers({ base, next, state, hop }: PrepareContext): Consumer[] {
  const getSiblings = (version: string, side: 'earlier' | 'later'): ObjectMap =>
    indexByKey((state.siblings.get(version)?.[side] ?? []).map(({ object }) => object));
  const selectConsumers = (from: ObjectMap, to: ObjectMap): Consumer[] =>
    selectLiveObjects(to, state.live)
      .filter((live) => isWorkload(live) && listStartupInputs(live).length > 0)
      .map((live) => {
        const [old, current] = [from.get(getObjectKey(live)), to.get(getObjectKey(live))];
        return { live, isTemplateUnchanged: !old || !current || !hasTemplateChange(old, current) };
      });
  const selectSiblings = (side: 'earlier' | 'later'): Consumer[] =>
    selectConsumers(getSiblings(hop.base ?? '', side), getSiblings(hop.to, side));
  return [
    ...selectConsumers(base, next),
    ...selectSiblings('earlier'),
    ...selectSiblings('later').map((consumer) => ({
      ...consumer,
      isRolledLater: !consumer.isTemplateUnchanged,
    })),
  ];
}

/** A field that is only set to its default rolls nothing, so this is not a deep comparison. */
function hasTemplateChange(before: KubeObject, after: KubeObject): boolean {
  return diffObjects(before, after).some(({ path }) => path.startsWith('spec.template'));
}

function findChangedInputs(
  context: PrepareContext,
  { live, isTemplateUnchanged }: Consumer,
  inputs: StartupInput[],
  after: ObjectMap,
): StartupInput[] {
  // An earlier rollout may have halted between the ConfigMap's write and the restart, with no checkpoint for this one.
  const mayBeStale = isTemplateUnchanged && getRevision(live).split('/')[0] !== context.hop.to;
  return inputs.filter(({ object, dataKey }) => {
    if (!context.next.has(getObjectKey(object))) return false;
    const [base, next, current, written] = [context.base, context.next, context.live, after].map((objects) =>
      getConfigData(objects.get(getObjectKey(object))),
    );
    const dataKeys = dataKey === undefined ? Object.keys({ ...base, ...current, ...written }) : [dataKey];
    return dataKeys.some((name) => {
      const [shipped, expected, before, value] = [base, next, current, written].map((data) =>
        getValueAt(data, name),
      );
      return before !== value || (mayBeStale && shipped !== expected && value === expected);
    });
  });
}
