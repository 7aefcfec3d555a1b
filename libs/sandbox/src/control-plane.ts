import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { buildAuditPolicy } from './audit.js';
import { toBase64, createCertificate, type Certificate } from './certificates.js';
import { findFreePort, LOOPBACK } from './ports.js';
import { startProcess, type ManagedProcess } from './process.js';

/**
 * `sandbox` is used by the controllers, the kubelet and test setup, and is excluded from the audit log.
 * `fleetstep` is an administrator too; `restricted` has no permissions until a test grants them.
 */
export type SandboxUser = 'sandbox' | 'fleetstep' | 'restricted';

const CONTROLLERS = [
  'deployment',
  'replicaset',
  'statefulset',
  'daemonset',
  'job',
  'ttl-after-finished',
  'endpoint',
  'endpointslice',
  'disruption',
  'garbagecollector',
  'namespace',
  'serviceaccount',
  'serviceaccount-token',
  'clusterrole-aggregation',
  'pvc-protection',
  'pv-protection',
];

/** The state that persists across restarts of a control plane's processes. */
export interface ControlPlane {
  name: string;
  directory: string;
  port: number;
  server: string;
  serving: Certificate;
  /** Authenticates as `fleetstep`. */
  client: Certificate;
  tokens: Record<SandboxUser, string>;
  auditLog: string;
}

export function buildKubeconfig(plane: ControlPlane, user: SandboxUser): string {
  const { name, server, serving, tokens } = plane;
  return stringify({
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster: { server, 'certificate-authority-data': toBase64(serving.cert) } }],
    users: [{ name, user: { token: tokens[user] } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    'current-context': name,
  });
}

export function getKubeconfigPath(plane: ControlPlane, user: SandboxUser): string {
  return join(plane.directory, `${user}.kubeconfig`);
}

/** Generates a control plane's credentials, and writes its configuration files. */
export async function configureControlPlane(
  name: string,
  directory: string,
  auditBodies: boolean,
): Promise<ControlPlane> {
  const [port, serving, client] = await Promise.all([
    findFreePort(),
    createCertificate(['localhost', 'kubernetes.default.svc']),
    createCertificate([], '/O=system:masters/CN=fleetstep'),
  ]);
  const tokens = { sandbox: randomUUID(), fleetstep: randomUUID(), restricted: randomUUID() };
  const server = `https://${LOOPBACK}:${port}`;
  const plane = {
    name,
    directory,
    port,
    server,
    serving,
    client,
    tokens,
    auditLog: join(directory, 'audit.log'),
  };
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'prime256v1' });
  const files = {
    'serving.crt': serving.cert,
    'serving.key': serving.key,
    'client.crt': client.cert,
    'accounts.key': privateKey.export({ type: 'sec1', format: 'pem' }),
    'audit.json': JSON.stringify(buildAuditPolicy(['sandbox'], auditBodies)),
    'tokens.csv': [
      `${tokens.sandbox},sandbox,1,system:masters`,
      `${tokens.fleetstep},fleetstep,2,system:masters`,
      `${tokens.restricted},restricted,3`,
    ].join('\n'),
  };
  for (const [file, text] of Object.entries(files)) await writeFile(join(directory, file), text);
  for (const user of Object.keys(tokens) as SandboxUser[]) {
    await writeFile(getKubeconfigPath(plane, user), buildKubeconfig(plane, user), { mode: 0o600 });
  }
  return plane;
}

function startComponent(
  plane: ControlPlane,
  executable: string,
  args: string[],
  proxy: string,
): ManagedProcess {
  // A higher GOGC trades memory for CPU, which is the bottleneck with several control planes on one host.
  const env = { PATH: process.env.PATH, GOGC: '300', HTTPS_PROXY: proxy, HTTP_PROXY: proxy };
  return startProcess(executable, [...args, '--profiling=false'], { cwd: plane.directory, env });
}

export function startApiServer(
  plane: ControlPlane,
  etcd: string,
  proxy: string,
  flags: string[],
): ManagedProcess {
  const args = [
    `--etcd-servers=${etcd}`,
    `--etcd-prefix=/${plane.tokens.sandbox}`,
    `--bind-address=${LOOPBACK}`,
    `--advertise-address=${LOOPBACK}`,
    `--secure-port=${plane.port}`,
    '--endpoint-reconciler-type=none',
    // Aggregated APIs are dialed at their Service's address, which must not leave the machine.
    '--service-cluster-ip-range=127.101.0.0/16',
    '--kubelet-preferred-address-types=InternalIP',
    '--tls-cert-file=serving.crt',
    '--tls-private-key-file=serving.key',
    '--client-ca-file=client.crt',
    '--token-auth-file=tokens.csv',
    '--authorization-mode=RBAC',
    '--service-account-issuer=https://kubernetes.default.svc',
    '--service-account-key-file=accounts.key',
    '--service-account-signing-key-file=accounts.key',
    '--allow-privileged',
    // No node controller runs to remove the not-ready taint.
    '--disable-admission-plugins=TaintNodesByCondition',
    '--enable-priority-and-fairness=false',
    '--audit-policy-file=audit.json',
    `--audit-log-path=${plane.auditLog}`,
    '--audit-log-maxsize=10000',
    ...flags,
  ];
  return startComponent(plane, 'kube-apiserver', args, proxy);
}

export function startControllers(plane: ControlPlane, proxy: string): ManagedProcess {
  const args = [
    `--kubeconfig=${getKubeconfigPath(plane, 'sandbox')}`,
    `--controllers=${CONTROLLERS.join(',')}`,
    '--service-account-private-key-file=accounts.key',
    '--root-ca-file=serving.crt',
    '--leader-elect=false',
    '--secure-port=0',
    '--kube-api-qps=500',
    '--kube-api-burst=1000',
  ];
  return startComponent(plane, 'kube-controller-manager', args, proxy);
}
