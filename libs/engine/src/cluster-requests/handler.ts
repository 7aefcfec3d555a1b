import pMap from 'p-map';
import { redactFields, UserError, type ClusterResult } from '#model';
import type { Job } from '#store';
import type { ClusterConnection } from '../cluster/connection-pool.js';
import { classifyError } from '../cluster/classify-error.js';
import { verifyClusterIdentity } from '../observe/observe-parts.js';
import type { WorkerContext } from '../worker-context.js';
import { addProductSummaries } from './discovery.js';
import { diagnoseCluster } from './doctor.js';
import { readOperators, setOperator } from './operators.js';

const CLUSTER_CONCURRENCY = 100;

/** Runs one cluster request on each of `job.clusters`. A cluster's error is reported in its own result. */
export async function handleClusterRequest(
  workerContext: WorkerContext,
  job: Extract<Job, { kind: 'call' }>,
): Promise<void> {
  const { call: request, clusters, until: expiresAt, reply: requestId } = job;
  if (Date.now() > expiresAt) return;
  const mapClusters = <Item>(
    operation: (connected: ClusterConnection) => Promise<Item[]>,
  ): Promise<ClusterResult<Item>[]> =>
    pMap(clusters, (cluster) => runOnCluster(workerContext, cluster, operation), {
      concurrency: CLUSTER_CONCURRENCY,
    });

  const buildResponse = (): Promise<ClusterResult<unknown>[]> => {
    switch (request.what) {
      case 'doctor':
        return mapClusters((connected) => diagnoseCluster(workerContext, connected));
      case 'discover':
        return mapClusters(({ connection }) =>
          workerContext.tools.discover(connection.reader, request.presets),
        ).then((found) => addProductSummaries(workerContext, found, request));
      case 'operators':
        return mapClusters((connected) => readOperators(workerContext, connected, request.name));
      case 'set-operator': {
        const changedClusters = new Set<string>();
        return mapClusters(async (connected) => {
          if (await setOperator(workerContext, connected, request))
            changedClusters.add(connected.view.metadata.name);
          return readOperators(workerContext, connected, request.name);
        }).then((results) =>
          results.map((item) => ({ ...item, changed: changedClusters.has(item.cluster) })),
        );
      }
    }
  };
  await workerContext.store.jobs.sendResponse(requestId, buildResponse().then(redactFields));
}

async function runOnCluster<Item>(
  workerContext: WorkerContext,
  cluster: string,
  operation: (connected: ClusterConnection) => Promise<Item[]>,
): Promise<ClusterResult<Item>> {
  try {
    const view = await workerContext.store.clusters.get(cluster);
    if (!view) throw new UserError('not-found', 'It is no longer registered.');
    return await workerContext.connections.use(view, async (connected) => {
      await verifyClusterIdentity(workerContext, connected);
      return { cluster, items: await operation(connected) };
    });
  } catch (error) {
    const clusterError = classifyError(error);
    return {
      cluster,
      items: [],
      fault: clusterError.kind === 'refused' ? clusterError.refusal.message : clusterError.reason,
    };
  }
}
