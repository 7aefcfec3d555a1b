import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { installSample, startCluster, writeSampleProduct, type SandboxCluster } from '#sandbox';

/** The pods of this release crash, to demonstrate a rollback. */
const BROKEN_RELEASE = 'v1.4.0';
const RELEASES = ['v1.1.3', 'v1.1.9', 'v1.2.0', 'v1.2.2', 'v1.3.4', 'v1.3.10', BROKEN_RELEASE];

export const LOCAL_FLAG = '--region=eu';

const DEMO_CLUSTERS = [
  { name: 'staging', env: 'staging', version: 'v1.1.9' },
  { name: 'prod-eu', env: 'prod', version: 'v1.1.3', localFlag: LOCAL_FLAG },
  { name: 'prod-us', env: 'prod', version: 'v1.2.0' },
];

/**
 * Starts the clusters with Beacon on them, and writes their kubeconfigs, `beacon.yaml` and `clusters.yaml`
 * into `directory`.
 */
export async function startFleet(directory: string): Promise<SandboxCluster[]> {
  await writeSampleProduct(directory, RELEASES);
  const resources = DEMO_CLUSTERS.map(({ name, env }) =>
    stringify({
      apiVersion: 'fleetstep/v1',
      kind: 'Cluster',
      metadata: { name, labels: { env } },
      spec: { kubeconfig: `./${name}.kubeconfig` },
    }),
  );
  await writeFile(join(directory, 'clusters.yaml'), resources.join('---\n'));
  return Promise.all(
    DEMO_CLUSTERS.map(async ({ name, version, localFlag }) => {
      const cluster = await startCluster({ name });
      cluster.kubelet.setRule((image) => (image.endsWith(`:${BROKEN_RELEASE}`) ? 'crash-loop' : undefined));
      await writeFile(join(directory, `${name}.kubeconfig`), cluster.kubeconfig(), { mode: 0o600 });
      await installSample(cluster, version, (objects) => {
        const controller = objects.find(({ metadata }) => metadata.name === 'beacon-controller');
        if (localFlag) controller.spec.template.spec.containers[0].args.push(localFlag);
      });
      return cluster;
    }),
  );
}
