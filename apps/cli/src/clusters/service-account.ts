import { isDeepStrictEqual } from 'node:util';
import { ignoreStatus, type KubeClient } from '#kube';
import { UserError } from '#model';
import { getDisplayName, getValueAt, type KubeObject } from '#objects';
import type { ClusterCredentials } from '../files/kubeconfig.js';
import { withKubeClient } from './local-credentials.js';

const TOKEN_TIMEOUT_MS = 30_000;

const name = 'fleetstep';
const namespace = 'kube-system';
const labels = { 'app.kubernetes.io/managed-by': 'fleetstep' };
const ACCOUNT_NAME_ANNOTATION = 'kubernetes.io/service-account.name';

const ACCOUNT = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name, namespace, labels } };

/** An upgrade writes RBAC rules, and an account may grant only the permissions that it has. */
const BINDING = {
  apiVersion: 'rbac.authorization.k8s.io/v1',
  kind: 'ClusterRoleBinding',
  metadata: { name, labels },
  roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'cluster-admin' },
  subjects: [{ kind: 'ServiceAccount', name, namespace }],
};

/** A Secret, because managed clusters limit the TTL of requested tokens: to one day on EKS. */
const SECRET = {
  apiVersion: 'v1',
  kind: 'Secret',
  type: 'kubernetes.io/service-account-token',
  metadata: { name: 'fleetstep-token', namespace, labels, annotations: { [ACCOUNT_NAME_ANNOTATION]: name } },
};

export function withUser(
  { kubeconfig, context }: ClusterCredentials,
  user: { token?: string },
): ClusterCredentials {
  return {
    context,
    kubeconfig: JSON.stringify({ ...JSON.parse(kubeconfig), users: [{ name: context, user }] }),
  };
}

/** Creates the hub's service account if it is missing, and returns its verified credentials. */
export async function createServiceAccountCredentials(
  localCredentials: ClusterCredentials,
): Promise<ClusterCredentials> {
  const token = await withKubeClient(localCredentials, async (connection) => {
    await ensureObject(connection, ACCOUNT, () => true);
    await ensureObject(connection, BINDING, ({ subjects }) =>
      [subjects].flat().some((subject) => isDeepStrictEqual(subject, BINDING.subjects[0])),
    );
    await ensureObject(
      connection,
      SECRET,
      ({ metadata }) => metadata.annotations?.[ACCOUNT_NAME_ANNOTATION] === name,
    );
    return connection.reader.until(
      [{ apiVersion: 'v1', kind: 'Secret', namespace, name: SECRET.metadata.name }],
      ([secrets]) => getValueAt(secrets?.[0], 'data', 'token'),
      { timeout: TOKEN_TIMEOUT_MS },
    );
  });
  if (typeof token !== 'string') {
    throw new UserError(
      'unavailable',
      `The cluster did not write a token to ${getDisplayName(SECRET)}. Check that its controller manager runs, and try again.`,
    );
  }
  const credentials = withUser(localCredentials, { token: Buffer.from(token, 'base64').toString() });
  await withKubeClient(credentials, async ({ reader }) => {
    if (await reader.getClusterUid().catch(ignoreStatus(401))) return;
    throw new UserError(
      'unavailable',
      "The server rejects its own service account's token, as a gateway with its own logins does. Use a kubeconfig that names the API server itself.",
    );
  });
  return credentials;
}

async function ensureObject(
  connection: KubeClient,
  object: KubeObject,
  isCompatible: (live: KubeObject) => boolean,
): Promise<void> {
  const live = await connection.reader.get(object);
  if (!live) return void (await connection.writer(() => {}).create(object));
  if (isCompatible(live)) return;
  throw new UserError(
    'conflict',
    `${getDisplayName(object)} exists, and is not for the service account ${namespace}/${name}. Rename or delete it.`,
  );
}
