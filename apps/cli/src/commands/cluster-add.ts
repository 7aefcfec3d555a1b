import type { Cluster } from '#model';
import { toFlagError } from '#presentation';
import {
  buildCluster,
  CLUSTER_FLAG_NAMES,
  registerCluster,
  type ClusterFlags,
} from '../clusters/register.js';
import { connectToHub } from '../hub-client.js';
import { readKubeconfigFlag, flattenKubeconfig, type ClusterCredentials } from '../files/kubeconfig.js';
import { ignoreNotFound } from '../rollout-lookup.js';
import { printOutput, type OutputOptions } from '../output.js';

interface Options extends OutputOptions, ClusterFlags {
  kubeconfig: string;
  context?: string;
}

export async function addCluster(name: string, options: Options): Promise<void> {
  const file = await readKubeconfigFlag(options.kubeconfig);
  const resolveCredentials = options.serviceAccount
    ? (await import('../clusters/local-credentials.js')).resolveLocalCredentials
    : flattenKubeconfig;
  const credentials = await resolveCredentials(file, options.context);
  try {
    // Validates the flags before connecting, so that errors are reported without a hub.
    buildCluster(name, credentials, options);
    const hub = connectToHub();
    const existing = await ignoreNotFound(hub.get('Cluster', name));
    const build = (storedCredentials: ClusterCredentials): Cluster =>
      buildCluster(name, storedCredentials, options, existing);
    const { result } = await registerCluster(hub, credentials, build, options);
    await printOutput(options, { kind: 'Cluster', name, result }, () => [`cluster/${name} ${result}`]);
  } catch (error) {
    throw toFlagError(error, CLUSTER_FLAG_NAMES);
  }
}
