import { hasStatus, ignoreStatus, type KubeReader, type KubeWriter } from '#kube';
import { formatList } from '#model';
import {
  createSurgePod,
  type DaemonSetAssessment,
  getDisplayName,
  isCrashLooping,
  isWorkload,
  type KubeObject,
  isImagePullFailure,
  type PodFailure,
  findStuckPods,
  findPodFailure,
  type HealthStatus,
} from '#objects';
import { filterCurrentPods } from './diagnostics.js';

/** A new pod often exits once or twice while its dependencies start. It has failed once it reaches either limit. */
const MAX_RESTART_COUNT = 3;
const CRASH_LOOP_TIMEOUT_MS = 20_000;

/** Inspects the pods of workloads that are not yet healthy, during one wait. */
export class PodFailureDetector {
  private readonly loopingSince = new Map<string | undefined, number>();
  private readonly replacedPodUids = new Set<string | undefined>();

  constructor(
    private readonly reader: KubeReader,
    private readonly io: { writer?: KubeWriter; signal?: AbortSignal; report?(activity: string): void },
  ) {}

  /** Finds an unrecoverable pod of the current template. Old pods are ignored: the change may be their fix. */
  async findFailingPod(workload: KubeObject, pods: KubeObject[]): Promise<PodFailure | undefined> {
    const candidates = pods.filter((pod) => this.isUnrecoverable(workload, findPodFailure(pod)));
    const [pod] = await filterCurrentPods(this.reader, workload, candidates, { signal: this.io.signal });
    return pod && findPodFailure(pod);
  }

  async deleteStuckPod(workload: KubeObject, pods: KubeObject[]): Promise<void> {
    const { writer, signal } = this.io;
    if (!writer) return;
    // One at a time, as the controller would.
    if (pods.some((pod) => pod.metadata.deletionTimestamp)) return;
    const pod = findStuckPods(workload, pods).at(-1);
    if (!pod) return;
    this.io.report?.(`Deleting pod ${pod.metadata.name}, on which its StatefulSet is stuck`);
    await writer.delete(pod, { propagation: 'Background', signal }).catch(ignoreStatus(409));
  }

  /**
   * Continues a rolling update that the DaemonSet controller has stopped because of nodes that are not Ready.
   * Returns a failure if the API server forbids that.
   */
  async continueRollout(
    daemonSet: KubeObject,
    { podsToReplace, surgeModel, skippedNodes }: DaemonSetAssessment,
  ): Promise<HealthStatus | undefined> {
    const { writer, signal } = this.io;
    if (!writer) return undefined;
    // The watch may not show the previous write yet.
    for (const pod of podsToReplace.filter(({ metadata }) => !this.replacedPodUids.has(metadata.uid))) {
      this.io.report?.(
        `Replacing pod ${pod.metadata.name}: nodes that are not Ready block the update of ${getDisplayName(daemonSet)}`,
      );
      try {
        if (surgeModel) await writer.create(createSurgePod(daemonSet, surgeModel, pod), { signal });
        else await writer.delete(pod, { propagation: 'Background', signal });
        this.replacedPodUids.add(pod.metadata.uid);
      } catch (error) {
        if (hasStatus(error, 409)) continue;
        if (!hasStatus(error, 403)) throw error;
        const message = `its update is blocked by nodes that are not Ready (${formatList(skippedNodes)}), and the credential may not ${surgeModel ? 'create' : 'delete'} its pods. Grant that, or repair or delete those nodes`;
        return { state: 'failed', message, detail: error.message };
      }
    }
    return undefined;
  }

  private isUnrecoverable(workload: KubeObject, podFailure: PodFailure | undefined): boolean {
    if (!podFailure) return false;
    if (isImagePullFailure(podFailure)) return true;
    // A Job has its own limit on retries.
    if (!isCrashLooping(podFailure) || !isWorkload(workload)) return false;
    const { uid } = podFailure.pod.metadata;
    const sinceMs = this.loopingSince.get(uid) ?? Date.now();
    this.loopingSince.set(uid, sinceMs);
    return podFailure.restarts >= MAX_RESTART_COUNT || Date.now() - sinceMs >= CRASH_LOOP_TIMEOUT_MS;
  }
}
