import { ignoreStatus, type KubeReader } from '#kube';
import type { KubeObject } from '#objects';
import type { UpgradeChangeSet } from '../change-set.js';

/** One object across one hop. A side that is absent does not exist. */
export interface ValidatedTransition {
  object: KubeObject;
  before?: KubeObject;
  after?: KubeObject;
}

const WORKLOAD_KINDS = ['Deployment', 'StatefulSet', 'DaemonSet'];

/** The hop's edits and removals. */
export function listTransitions({ edits, removals }: UpgradeChangeSet): ValidatedTransition[] {
  return [
    ...edits.map(({ before, after }) => ({ object: after, before, after })),
    ...removals.map((before) => ({ object: before, before })),
  ];
}

/** The workloads in `namespace`, or in all namespaces. Skips kinds that the credential may not list. */
export async function listWorkloads(reader: KubeReader, namespace?: string): Promise<KubeObject[]> {
  const lists = await Promise.all(
    WORKLOAD_KINDS.map((kind) =>
      reader.listAll({ apiVersion: 'apps/v1', kind, namespace }).catch(ignoreStatus(403)),
    ),
  );
  return lists.flatMap((list) => list ?? []);
}
