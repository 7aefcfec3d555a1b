import { afterAll } from 'vitest';
import { createKubeClient } from '#kube';
import { startCluster } from '#sandbox';
import { startFakeNodes } from './fake-nodes.js';

/** A cluster that is ready for upgrade Jobs, until the file's tests end. */
export async function startNodesCluster() {
  const cluster = await startCluster({ nodes: 0 });
  const { api } = cluster;
  const machines = startFakeNodes(cluster);
  const connection = createKubeClient(cluster.kubeconfig());
  afterAll(async () => {
    machines.stop();
    await connection.close();
    await cluster.stop();
  });
  await api.create('/api/v1/namespaces', { metadata: { name: 'system-upgrade' } });
  await api.create('/api/v1/namespaces/system-upgrade/serviceaccounts', {
    metadata: { name: 'system-upgrade' },
  });
  const podsPath = '/api/v1/namespaces/default/pods';
  const addPod = (name, nodeName, metadata = {}) =>
    api.create(podsPath, {
      metadata: { name, ...metadata },
      spec: { nodeName, containers: [{ name: 'c', image: 'app' }] },
    });
  const removePod = (name) => api.delete(`${podsPath}/${name}`, { gracePeriodSeconds: 0 });
  return { cluster, machines, connection, podsPath, addPod, removePod };
}
