import type { Hop, PreparedHop, DriverContext } from '#drivers';
import type { KubeWriter } from '#kube';
import { RefusalError, type Part } from '#model';
import type { KubeObject } from '#objects';
import { getClusterParts, toClusterInfo, type PartState, type PlanInput } from '#planner';
import type { RolloutState } from '#rollouts';
import type { ClusterRolloutState, WorkItem, PartStep, ClusterTask } from '#scheduler';
import type { HopId, LastWriter, Lease } from '#store';
import type { StateConfigMap } from '../cluster/state-config-map.js';
import { createDriverContext, type ClusterConnection } from '../cluster/connection-pool.js';
import type { HopDecision } from '../plan/fingerprints.js';
import type { WorkerContext } from '../worker-context.js';

/** One task on one cluster, under that cluster's lease. */
export interface TaskContext {
  workerContext: WorkerContext;
  state: RolloutState;
  planInput: PlanInput;
  entry: ClusterRolloutState;
  task: ClusterTask;
  lease: Lease;
  /** Aborts when the lease is lost or the worker stops. */
  signal: AbortSignal;
  /** This worker has just verified the cluster's previous work item as healthy. */
  isAfterHealthyHop: boolean;
  reportProgress(activity: string): void;
}

/** A task on a cluster that is registered and managed. */
export interface ConnectedTaskContext extends TaskContext {
  connected: ClusterConnection;
  writer: KubeWriter;
  record: StateConfigMap;
}

/** What is stored about one part's hop before its first write. */
export interface HopCheckpoint {
  rollback: unknown;
  checkpoint: unknown;
  needsFinalize: boolean;
  workloads?: KubeObject[];
  /** The part's entry in the cluster's ConfigMap before the hop. */
  previousPartState?: PartState;
  /** The rollout that last wrote the product on the cluster, or null if none had. */
  writerBefore?: LastWriter | null;
}

export interface PartHopContext {
  step: PartStep;
  part: Part;
  driverContext: DriverContext;
  id: HopId;
}

/** One part's state during a work item. */
export interface PartWork extends PartHopContext {
  hop: Hop;
  stored?: HopCheckpoint;
  prepared?: PreparedHop<unknown, unknown>;
  decisions?: HopDecision[];
}

export function createPartHopContexts(
  { planInput: { product, spec }, connected, state, entry }: ConnectedTaskContext,
  workItem: WorkItem,
): PartHopContext[] {
  return workItem.steps.map((step) => {
    const part = getClusterParts(product, toClusterInfo(connected.view)).find(
      ({ name }) => name === step.part,
    );
    if (!part) {
      const message = `The cluster no longer has the role for the part ${step.part}. Restore the role, or start a new rollout.`;
      throw new RefusalError({ code: 'wrong-cluster', message });
    }
    const id = {
      rollout: state.storedRollout.id,
      product: product.name,
      cluster: entry.name,
      part: part.name,
      to: workItem.to,
    };
    return { step, part, driverContext: createDriverContext(connected, product, part, spec), id };
  });
}
