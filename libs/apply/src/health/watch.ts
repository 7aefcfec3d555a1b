import type { ResourceQuery, KubeReader } from '#kube';
import { getDisplayName, getGroupKind, type KubeObject, type PodFailure, type HealthStatus } from '#objects';
import type { ExecuteOptions } from '../types.js';
import { type DaemonSetAssessor, needsNodeAssessment, NODE_QUERY } from './daemon-sets.js';
import { hasPods, buildPodQuery } from './diagnostics.js';
import { PodFailureDetector } from './pod-failure-detector.js';
import type { WaitTarget, TargetStatus } from './wait-targets.js';

export interface TargetResult {
  object: KubeObject;
  status: TargetStatus;
  podFailure?: PodFailure;
  /** For a DaemonSet: the nodes that are not Ready, which its status here excludes. */
  skippedNodes?: string[];
}

export interface WatchOptions
  extends Pick<ExecuteOptions, 'timeout'>, Partial<Pick<ExecuteOptions, 'writer' | 'signal' | 'report'>> {
  /** Also watches the pods of workloads and Jobs. */
  withPods?: boolean;
  /** With `withPods`, also watches nodes, and assesses DaemonSets by those that are Ready. */
  assessor?: DaemonSetAssessor;
}

export const RECHECK_INTERVAL_MS = 1000;

/** Returns the targets' statuses once one has failed, none is progressing, or `timeout` elapses. */
export async function watchTargets(
  reader: KubeReader,
  targets: WaitTarget[],
  options: WatchOptions,
): Promise<TargetResult[]> {
  const { withPods, assessor, timeout, signal } = options;
  const queries: ResourceQuery[] = [];
  const indexes = new Map<string, number>();
  const getQueryIndex = (query: ResourceQuery): number =>
    indexes.getOrInsertComputed(JSON.stringify(query), () => queries.push(query) - 1);
  const entries = targets.map((subject) => {
    const watchesPods = withPods && hasPods(subject.object);
    const watchesNodes = watchesPods && assessor && getGroupKind(subject.object) === 'DaemonSet.apps';
    return {
      subject,
      ownIndex: getQueryIndex(subject.query),
      podsIndex: watchesPods ? getQueryIndex(buildPodQuery(subject.object)) : -1,
      nodesIndex: watchesNodes ? getQueryIndex(NODE_QUERY) : -1,
    };
  });

  const podDetector = new PodFailureDetector(reader, options);
  const evaluatePods = async (
    objectResult: TargetResult,
    pods: KubeObject[],
    nodes?: KubeObject[],
  ): Promise<TargetResult> => {
    const { object } = objectResult;
    const needsNodes = nodes && objectResult.status.state !== 'failed' && needsNodeAssessment(object);
    const assessment = needsNodes ? await assessor?.assess(object, pods, nodes) : undefined;
    const status = assessment?.status ?? objectResult.status;
    const result: TargetResult = { object, status, skippedNodes: assessment?.skippedNodes };
    if (status.state !== 'progressing') return result;
    const podFailure = await podDetector.findFailingPod(object, assessment?.assessedPods ?? pods);
    if (podFailure) return { ...result, status: { state: 'failed' }, podFailure };
    if (assessment)
      return { ...result, status: (await podDetector.continueRollout(object, assessment)) ?? status };
    await podDetector.deleteStuckPod(object, pods);
    return result;
  };

  let results: TargetResult[] = [];
  let reported: string | undefined;
  const evaluateTargets = async (matches: KubeObject[][]): Promise<true | undefined> => {
    results = [];
    for (const { subject, ownIndex, podsIndex, nodesIndex } of entries) {
      const status = await subject.evaluate(matches[ownIndex] ?? []);
      const objectResult: TargetResult = { object: subject.object, status };
      const pods = status.isMissing ? undefined : matches[podsIndex];
      results.push(pods ? await evaluatePods(objectResult, pods, matches[nodesIndex]) : objectResult);
    }
    if (isDecided(results)) return true;
    const pending = findByState(results, 'progressing');
    const activity = pending && `Waiting for ${describeResult(pending)}`;
    if (activity && activity !== reported) options.report?.((reported = activity));
    return undefined;
  };
  await reader.until(queries, evaluateTargets, { timeout, signal, recheckIntervalMs: RECHECK_INTERVAL_MS });
  return results;
}

export function findByState(results: TargetResult[], state: HealthStatus['state']): TargetResult | undefined {
  return results.find(({ status }) => status.state === state);
}

export function isDecided(results: TargetResult[]): boolean {
  return Boolean(findByState(results, 'failed')) || !findByState(results, 'progressing');
}

export function describeResult({ object, status }: TargetResult): string {
  return `${getDisplayName(object)}: ${status.message}`;
}
