import { afterAll, expect, onTestFinished } from 'vitest';
import { createKubeClient } from '#kube';
import { startCluster } from '#sandbox';
import { buildConfigMap, buildKubeconfig, startRelay } from './support.js';

export const CONFIG_MAPS = { apiVersion: 'v1', kind: 'ConfigMap', namespace: 'default' };
export const WAIT_OPTIONS = { timeout: 120_000 };

export function openClient(kubeconfig, options?) {
  const client = createKubeClient(kubeconfig, undefined, options);
  onTestFinished(() => client.close());
  return client;
}

/** Starts an API server that often sends GOAWAY, as those behind load balancers are configured to. */
export async function startServer() {
  const cluster = await startCluster({ controllers: false, apiServerFlags: ['--goaway-chance=0.02'] });
  const connection = createKubeClient(cluster.kubeconfig());
  afterAll(() => connection.close().then(cluster.stop));
  const { uid } = (await cluster.api.get('/api/v1/namespaces/kube-system')).metadata;

  async function openRelayedClient(options?) {
    const relay = await startRelay(cluster);
    onTestFinished(relay.stop);
    const server = { server: `https://127.0.0.1:${relay.port}` };
    return { relay, ...openClient(buildKubeconfig(cluster, { server }), options) };
  }

  function createConfigMap(name, data = {}, labels = {}) {
    return cluster.api.create('/api/v1/namespaces/default/configmaps', buildConfigMap(name, data, labels));
  }

  /** Starts a wait for the ConfigMap, and returns once its watch has delivered an event. */
  async function startWatch(reader, name) {
    let observedNames;
    const decide = ([found]) => {
      observedNames = found.map(({ metadata }) => metadata.name);
      return observedNames.find((item) => item === name);
    };
    const done = reader.until([{ ...CONFIG_MAPS, metadataOnly: true }], decide, WAIT_OPTIONS);
    await expect.poll(() => observedNames).toBeDefined();
    await createConfigMap(`before-${name}`);
    await expect.poll(() => observedNames).toContain(`before-${name}`);
    return { done };
  }

  return {
    cluster,
    connection,
    uid,
    relayed: openRelayedClient,
    create: createConfigMap,
    watching: startWatch,
  };
}
