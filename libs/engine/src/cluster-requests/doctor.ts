import { hostname } from 'node:os';
import type { ResourceAttributes } from '#kube';
import type { DiagnosticResult, WorkerStatus } from '#model';
import { checkConfigMapAccess } from '../cluster/state-config-map.js';
import type { ClusterConnection } from '../cluster/connection-pool.js';
import { getCredentialWarning } from '../plan/credential-warnings.js';
import { getDuplicateRefusals } from '../plan/duplicate-clusters.js';
import type { WorkerContext } from '../worker-context.js';

const ALL_PERMISSIONS: ResourceAttributes = { verb: '*', group: '*', resource: '*' };

export async function getWorkerStatus({ findMissingExecutables }: WorkerContext): Promise<WorkerStatus> {
  return { name: `${hostname()}/${process.pid}`, lacks: await findMissingExecutables(), now: Date.now() };
}

/** The caller must have verified the cluster's identity. */
export async function diagnoseCluster(
  { store }: WorkerContext,
  connected: ClusterConnection,
): Promise<DiagnosticResult[]> {
  const { view, connection } = connected;
  const [version, identities, { values }, { values: products }] = await Promise.all([
    connection.reader.getServerVersion(),
    store.clusters.getIdentities(),
    store.clusters.getAll(),
    store.products.getAll(),
  ]);
  const duplicate = getDuplicateRefusals(identities, values).get(view.metadata.name);
  const warning = getCredentialWarning(view, Date.now());
  const results: (DiagnosticResult | undefined)[] = [
    { subject: 'connection', state: 'ok', message: `Kubernetes ${version}` },
    view.spec.managementState === 'Unmanaged'
      ? undefined
      : await diagnosePermissions(connected, [...products.keys()]),
    duplicate && { subject: 'identity', state: 'problem', message: duplicate.message },
    warning ? { subject: 'credential', state: 'warning', message: warning } : undefined,
  ];
  return results.filter((item) => item !== undefined);
}

async function diagnosePermissions(
  { connection: { reader } }: ClusterConnection,
  products: string[],
): Promise<DiagnosticResult> {
  const subject = 'rights';
  if ((await reader.findDeniedAccess([ALL_PERMISSIONS])).length === 0)
    return { subject, state: 'ok', message: 'The credential has all permissions' };
  const [refusal] = (await Promise.all(products.map((name) => checkConfigMapAccess(reader, name)))).flat();
  if (refusal) return { subject, state: 'problem', message: refusal.message };
  const message =
    'The credential is not cluster-admin. "fleetstep plan" lists each missing permission that an upgrade needs.';
  return { subject, state: 'warning', message };
}
