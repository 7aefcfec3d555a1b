import { resolve } from 'node:path';
import {
  ApiError,
  createKubeClient,
  runCredentialPlugin,
  UnreachableError,
  type KubeClient,
  type ExecEntry,
} from '#kube';
import { UserError } from '#model';
import {
  flattenKubeconfig,
  type ClusterCredentials,
  type KubeconfigFields,
  type Kubeconfig,
} from '../files/kubeconfig.js';

/**
 * Resolves a context of the user's own kubeconfig, and runs its exec plugin locally, as kubectl does. Never
 * pass a kubeconfig that was read from a cluster. The credential is short-lived, and is not sent to the hub.
 */
export function resolveLocalCredentials(
  file: Kubeconfig,
  context: string | undefined,
): Promise<ClusterCredentials> {
  return flattenKubeconfig(file, context, async ({ exec, 'auth-provider': provider, ...user }, cluster) => {
    const cached = (provider as { config?: KubeconfigFields } | undefined)?.config?.['id-token'];
    if (provider) return cached ? { ...user, token: cached } : { ...user, 'auth-provider': provider };
    if (!exec || user.token) return user;
    const plugin = exec as ExecEntry;
    if (typeof plugin.command !== 'string') {
      throw new UserError(
        'invalid',
        "The kubeconfig's exec entry names no command. Export the kubeconfig again.",
      );
    }
    const command = plugin.command.includes('/') ? resolve(file.directory, plugin.command) : plugin.command;
    const issued = await runCredentialPlugin({ ...plugin, command }, cluster, { isInteractive: true }).catch(
      rethrowAsUserError,
    );
    return {
      ...user,
      token: issued.token,
      'client-certificate-data': encodeBase64(issued.clientCertificateData),
      'client-key-data': encodeBase64(issued.clientKeyData),
    };
  });
}

function encodeBase64(text: string | undefined): string | undefined {
  return text && Buffer.from(text).toString('base64');
}

/** Calls `callback` with a direct connection to the cluster, and then closes it. */
export async function withKubeClient<Result>(
  { kubeconfig }: ClusterCredentials,
  callback: (connection: KubeClient) => Promise<Result>,
): Promise<Result> {
  const connection = createKubeClient(kubeconfig);
  return callback(connection)
    .catch(rethrowAsUserError)
    .finally(() => connection.close());
}

function rethrowAsUserError(error: unknown): never {
  if (error instanceof UnreachableError) throw new UserError('unavailable', error.message);
  if (!(error instanceof ApiError)) throw error;
  throw new UserError(
    'forbidden',
    `The API server refused: ${error.message.replace(/\.$/, '')}. Check that the kubeconfig logs you in as a cluster admin.`,
  );
}
