import pMap from 'p-map';
import type { KubeReader } from '#kube';
import { checkKubeconfig, UserError, type Labels } from '#model';
import { getDisplayName, getValueAt, type KubeObject } from '#objects';
import { flattenKubeconfig, type ClusterCredentials, type Kubeconfig } from '../files/kubeconfig.js';
import { withKubeClient, resolveLocalCredentials } from './local-credentials.js';

/** `getCredentials` throws a UserError if the cluster cannot be imported. */
export interface ImportCandidate {
  name: string;
  /** The source context or object, for messages. */
  origin: string;
  labels?: Labels;
  getCredentials(): Promise<ClusterCredentials>;
}

/** Lists the current context first, because only the first context for each server is imported. */
export function listContextCandidates(
  file: Kubeconfig,
  selectedContexts: string[] | undefined,
  useLocalCredentials: boolean,
): ImportCandidate[] {
  const contexts = [...file.entries.keys()].flatMap((key) => /^context (.*)$/s.exec(key)?.[1] ?? []);
  const current = contexts.filter((context) => context === file.content['current-context']);
  return [...new Set(selectedContexts ?? [...current, ...contexts])].map((context) => ({
    name: toClusterName(context),
    origin: `context ${context}`,
    getCredentials: () =>
      useLocalCredentials ? resolveLocalCredentials(file, context) : flattenKubeconfig(file, context),
  }));
}

/** EKS names a context by the cluster's ARN; kubeadm, Cluster API and eksctl put "USER@" before the cluster. */
function toClusterName(context: string): string {
  return context
    .replace(/^arn:[^/]*:cluster\/|^.*@/, '')
    .toLowerCase()
    .replaceAll(/[^a-z0-9.]+/g, '-')
    .replaceAll(/^[-.]+|[-.]+$/g, '');
}

interface ClusterManager {
  group: string;
  hint: string;
  getSecretReference(cluster: KubeObject): { name: string; namespace?: string };
  buildKubeconfig(cluster: KubeObject, readSecretKey: (key: string) => Buffer): string;
}

export const CLUSTER_MANAGERS = {
  karmada: {
    group: 'cluster.karmada.io',
    hint: 'the Karmada API server, not its host',
    getSecretReference(cluster) {
      const reference = getValueAt(cluster, 'spec', 'secretRef') as { name: string } | undefined;
      if (reference && getValueAt(cluster, 'spec', 'apiEndpoint')) return reference;
      throw new UserError(
        'invalid',
        'Karmada has no address and credential for it, as is usual in pull mode. Use "fleetstep cluster add".',
      );
    },
    buildKubeconfig({ spec, metadata: { name } }, readSecretKey) {
      if (Object.keys(getValueAt(spec, 'proxyHeader') ?? {}).length > 0) {
        throw new UserError(
          'invalid',
          'It has a proxyHeader, which a kubeconfig cannot represent. Use "fleetstep cluster add".',
        );
      }
      const tlsOptions = getValueAt(spec, 'insecureSkipTLSVerification')
        ? { 'insecure-skip-tls-verify': true }
        : { 'certificate-authority-data': readSecretKey('caBundle').toString('base64') };
      const cluster = {
        server: getValueAt(spec, 'apiEndpoint'),
        'proxy-url': getValueAt(spec, 'proxyURL'),
        ...tlsOptions,
      };
      return JSON.stringify({
        contexts: [{ name, context: { cluster: name, user: name } }],
        clusters: [{ name, cluster }],
        users: [{ name, user: { token: readSecretKey('token').toString() } }],
      });
    },
  },
  'cluster-api': {
    group: 'cluster.x-k8s.io',
    hint: 'the management cluster',
    getSecretReference: ({ metadata: { name, namespace } }) => ({ name: `${name}-kubeconfig`, namespace }),
    buildKubeconfig: (_cluster, readSecretKey) => readSecretKey('value').toString(),
  },
} satisfies Record<string, ClusterManager>;

export function listManagedClusters(
  manager: ClusterManager,
  localCredentials: ClusterCredentials,
  query: { namespace?: string; labelSelector?: string },
): Promise<ImportCandidate[]> {
  return withKubeClient(localCredentials, async ({ reader }) => {
    const [apiVersion] = await reader.apiVersions(manager.group, 'Cluster');
    if (!apiVersion) {
      throw new UserError(
        'invalid',
        `The context ${localCredentials.context} serves no Clusters of ${manager.group}. Use the context of ${manager.hint}.`,
      );
    }
    const clusters = await reader.listAll({ apiVersion, kind: 'Cluster', ...query });
    const activeClusters = clusters.filter(({ metadata }) => !metadata.deletionTimestamp);
    const buildCandidate = async (cluster: KubeObject): Promise<ImportCandidate> => {
      const credentials = await loadClusterCredentials(manager, reader, cluster).catch((error: unknown) => {
        if (error instanceof UserError) return error;
        throw error;
      });
      return {
        name: cluster.metadata.name,
        origin: getDisplayName(cluster),
        labels: cluster.metadata.labels,
        getCredentials: () =>
          credentials instanceof UserError ? Promise.reject(credentials) : Promise.resolve(credentials),
      };
    };
    return pMap(activeClusters, buildCandidate, { concurrency: 16 });
  });
}

/** The Secret is untrusted, so no file that it names is read and no command is run. */
async function loadClusterCredentials(
  manager: ClusterManager,
  reader: KubeReader,
  cluster: KubeObject,
): Promise<ClusterCredentials> {
  const secretReference = { apiVersion: 'v1', kind: 'Secret', metadata: manager.getSecretReference(cluster) };
  const secret = await reader.get(secretReference);
  const text = manager.buildKubeconfig(cluster, (key) => {
    const value = getValueAt(secret, 'data', key);
    if (typeof value === 'string' && value) return Buffer.from(value, 'base64');
    const problem = secret ? `has no "${key}"` : 'does not exist';
    throw new UserError(
      'invalid',
      `${getDisplayName(secretReference)} ${problem}. Import it again once the cluster is ready.`,
    );
  });
  const { text: kubeconfig, context } = checkKubeconfig(text);
  return { kubeconfig, context };
}
