import { type RequestOptions, ignoreStatus, type ResourceQuery, type KubeReader } from '#kube';
import { formatList } from '#model';
import {
  assessDaemonSet,
  type DaemonSetAssessment,
  type DaemonSetSnapshot,
  getDisplayName,
  getGroupKind,
  assessHealth,
  isNodeReady,
  isObserved,
  isOwnedBy,
  type KubeObject,
  getValueAt,
} from '#objects';
import { buildPodQuery } from './diagnostics.js';

export const NODE_QUERY: ResourceQuery = { apiVersion: 'v1', kind: 'Node' };

export type NodeScope = Pick<DaemonSetSnapshot, 'sinceMs' | 'isUpgrade'>;

/** Skips every node that is not Ready, whenever it failed. */
export const ALL_NOT_READY_NODES: NodeScope = { sinceMs: Infinity, isUpgrade: false };

/**
 * Whether the object is a DaemonSet whose status may be explained by nodes that are not Ready. If it does not
 * tolerate such a node's taint, its pod there counts as misscheduled rather than as unavailable.
 */
export function needsNodeAssessment(object: KubeObject): boolean {
  if (getGroupKind(object) !== 'DaemonSet.apps' || object.metadata.deletionTimestamp) return false;
  const isMisscheduled = Boolean(getValueAt(object, 'status', 'numberMisscheduled'));
  return isMisscheduled || !['healthy', 'idle'].includes(assessHealth(object).state);
}

export function describeSkippedNodes(daemonSet: KubeObject, nodeNames: string[]): string {
  return `${getDisplayName(daemonSet)} is not verified on nodes that are not Ready: ${formatList(nodeNames, 20)}`;
}

/** Assesses DaemonSets by their Ready nodes. Reads each generation's ControllerRevisions once. */
export class DaemonSetAssessor {
  private readonly revisionHashes = new Map<string, Promise<string | undefined>>();
  private nodes?: Promise<KubeObject[] | undefined>;

  constructor(
    private readonly reader: KubeReader,
    private readonly scope: NodeScope,
    private readonly options: RequestOptions = {},
  ) {}

  /** Returns undefined if the DaemonSet's own status applies. */
  async assess(
    daemonSet: KubeObject,
    pods: KubeObject[],
    nodes: KubeObject[],
  ): Promise<DaemonSetAssessment | undefined> {
    if (!isObserved(daemonSet) || nodes.every(isNodeReady)) return undefined;
    const { uid, generation } = daemonSet.metadata;
    const revisionHash = await this.revisionHashes.getOrInsertComputed(`${uid}/${generation}`, () =>
      this.readRevisionHash(daemonSet),
    );
    return assessDaemonSet({ ...this.scope, daemonSet, pods, nodes, revisionHash, nowMs: Date.now() });
  }

  /** As `assess`, for a caller that does not watch pods and nodes. Undefined if the credential may not list them. */
  async readAndAssess(daemonSet: KubeObject): Promise<DaemonSetAssessment | undefined> {
    const nodes = await (this.nodes ??= this.listIfAllowed(NODE_QUERY));
    if (!nodes || nodes.every(isNodeReady)) return undefined;
    const pods = await this.listIfAllowed(buildPodQuery(daemonSet));
    return pods && this.assess(daemonSet, pods, nodes);
  }

  private async readRevisionHash(daemonSet: KubeObject): Promise<string | undefined> {
    const query = { ...buildPodQuery(daemonSet), apiVersion: 'apps/v1', kind: 'ControllerRevision' };
    const latest = ((await this.listIfAllowed(query)) ?? [])
      .filter((revision) => isOwnedBy(revision, daemonSet))
      .sort((a, b) => Number(a.revision) - Number(b.revision))
      .at(-1);
    return latest?.metadata.labels?.['controller-revision-hash'];
  }

  private listIfAllowed(query: ResourceQuery): Promise<KubeObject[] | undefined> {
    return this.reader.listAll(query, this.options).catch(ignoreStatus(403));
  }
}
