import { afterAll, beforeEach, expect } from 'vitest';
import { installSample, startCluster, writeSampleProduct } from '#sandbox';
import { startHub } from '#test';

/** A hub, and clusters that run the sample product. Each cluster is `name: [env, version]`. */
export async function startFleet(members) {
  const starting = Object.entries(members).map(async ([name, [, version]]) => {
    const cluster = await startCluster({ name, nodes: 1 });
    await installSample(cluster, version);
    return cluster;
  });
  const [hub, ...clusters] = await Promise.all([startHub(), ...starting]);
  afterAll(() => Promise.all([hub, ...clusters].map((each) => each.stop())));
  await Promise.all(
    clusters.map((cluster) => hub.addCluster(cluster, '--label', `env=${members[cluster.name][0]}`)),
  );

  const clearAudit = () => Promise.all(clusters.map((cluster) => cluster.clearAudit()));
  beforeEach(clearAudit);

  /** Polls over HTTP, since starting the CLI each time would take CPU from the clusters. */
  async function read(path) {
    const reply = await fetch(`${hub.url}/api/v1/${path}`, {
      headers: { authorization: `Bearer ${hub.token}` },
    });
    return reply.json();
  }
  async function getStatus(name) {
    const [{ status }, { items = [] }] = await Promise.all([
      read(`rollouts/${name}`),
      read(`rollouts/${name}/clusters`),
    ]);
    return { ...status, clusters: Object.fromEntries(items.map((item) => [item.name, item])) };
  }

  return {
    hub,
    clusters,
    clearAudit,
    read,
    getStatus,
    /** Adds releases to the Product, and replaces its other fields. */
    publishReleases: async (versions, spec) =>
      hub.ok(['apply', '-f', await writeSampleProduct(hub.directory, versions, { spec })]),
    start: (name, spec) =>
      hub.apply({ kind: 'Rollout', metadata: { name }, spec: { product: 'beacon', ...spec } }),
    /** Waits until the rollout's status matches, and returns that status. */
    async waitForStatus(name, expected) {
      let status;
      await expect
        .poll(async () => (status = await getStatus(name)), { interval: 100 })
        .toMatchObject(expected);
      return status;
    },
    getExitCode: async (name) => (await hub.run(`rollout wait ${name} --timeout 90s`)).code,
    /** The image tags on each cluster, as its own API server has them. */
    getRunningVersions: () => Promise.all(clusters.map(getImageTags)),
    /** The clusters that fleetstep has written to since the audit logs were cleared. */
    async listWrittenClusters() {
      const writes = await Promise.all(clusters.map((cluster) => cluster.writes()));
      return clusters.filter((_, index) => writes[index].length > 0).map(({ name }) => name);
    },
    /** Pods of this version crash from now on. With no version, none does. */
    breakRelease(version, where = clusters) {
      for (const { kubelet } of where)
        kubelet.setRule((image) => (image.endsWith(`:${version}`) ? 'crash-loop' : undefined));
    },
  };
}

export async function getImageTags(cluster) {
  const { items } = await cluster.api.get('/apis/apps/v1/namespaces/beacon/deployments');
  return [...new Set(items.map(({ spec }) => spec.template.spec.containers[0].image.split(':')[1]))].join();
}
