import type { HubClient } from '#client';
import {
  API_VERSION,
  clusterSchema,
  HIDDEN_SECRET,
  validateSchema,
  type ApplyResult,
  type Cluster,
  type ClusterView,
} from '#model';
import { parseListFlag, parseKeyValueFlag } from '#presentation';
import type { ClusterCredentials } from '../files/kubeconfig.js';

export interface ClusterFlags {
  label?: string[];
  var?: string[];
  federation?: string;
  role?: string[];
  serviceAccount?: boolean;
}

export const CLUSTER_FLAG_NAMES = {
  name: 'the name',
  labels: '--label',
  variables: '--var',
  roles: '--role',
};

/** Keeps the fields of `existing` that `flags` does not set, because `cluster add` also renews credentials. */
export function buildCluster(
  name: string,
  credentials: ClusterCredentials,
  flags: ClusterFlags,
  existing?: Pick<ClusterView, 'metadata'> & Partial<ClusterView>,
): Cluster {
  const labels = {
    ...existing?.metadata.labels,
    ...parseKeyValueFlag('--label', parseListFlag(flags.label)),
  };
  const existingVariables = Object.fromEntries(
    existing?.status?.variables.map((variable) => [variable, HIDDEN_SECRET]) ?? [],
  );
  return validateSchema(clusterSchema, {
    apiVersion: API_VERSION,
    kind: 'Cluster',
    metadata: { name, labels: Object.keys(labels).length > 0 ? labels : undefined },
    spec: {
      ...existing?.spec,
      ...credentials,
      variables: { ...existingVariables, ...parseKeyValueFlag('--var', flags.var) },
      federation: flags.federation ?? existing?.spec?.federation,
      roles: parseListFlag(flags.role) ?? existing?.spec?.roles,
    },
  });
}

/** Does a dry run first, so that no service account is created on a cluster that the hub would reject. */
export async function registerCluster(
  hub: HubClient,
  credentials: ClusterCredentials,
  build: (credentials: ClusterCredentials) => Cluster,
  { serviceAccount, dryRun }: { serviceAccount?: boolean; dryRun?: true },
): Promise<ApplyResult> {
  if (!serviceAccount) return hub.put(build(credentials), { dryRun });
  const { withUser, createServiceAccountCredentials } = await import('./service-account.js');
  const dryRunResult = await hub.put(build(withUser(credentials, {})), { dryRun: true });
  return dryRun ? dryRunResult : hub.put(build(await createServiceAccountCredentials(credentials)));
}
