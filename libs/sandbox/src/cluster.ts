import { SandboxApiClient, type Json } from './api-client.js';
import { isWrite, readAuditLog, type AuditedRequest } from './audit.js';
import type { Certificate } from './certificates.js';
import {
  buildKubeconfig,
  getKubeconfigPath,
  configureControlPlane,
  startApiServer,
  startControllers,
  type SandboxUser,
} from './control-plane.js';
import { areAllCrdsServed } from './crds.js';
import { acquireEtcd } from './etcd.js';
import { FakeKubelet } from './kubelet/kubelet.js';
import { createTemporaryDirectory, type ManagedProcess } from './process.js';
import { getCommandOutput } from './run-command.js';
import { startServiceProxy } from './service-proxy.js';
import { waitFor } from './wait.js';
import { startWebhook, type Webhook, type WebhookOptions } from './webhook.js';
import { areAllWorkloadsRolledOut } from './workloads.js';

export interface ClusterOptions {
  /** Names the kubeconfig's context. */
  name?: string;
  /** False omits the controller manager and the kubelet, so nothing writes a status. */
  controllers?: boolean;
  /** Default: 1. */
  nodes?: number;
  auditBodies?: boolean;
  apiServerFlags?: string[];
}

export interface SandboxCluster {
  name: string;
  server: string;
  /** PEM. */
  ca: string;
  tokens: Record<SandboxUser, string>;
  /** Authenticates as `fleetstep`. */
  clientCertificate: Certificate;
  /** Default user: `fleetstep`. */
  kubeconfig(user?: SandboxUser): string;
  kubeconfigPath(user?: SandboxUser): string;
  /** `api`, `kubectl` and `apply` act as `sandbox`, and are excluded from the audit log. */
  api: SandboxApiClient;
  kubectl(args: string[], input?: string): Promise<string>;
  /** `kubectl apply` of YAML text or of objects. If there are CRDs among them, it awaits `served`. */
  apply(manifests: string | Json[], ...flags: string[]): Promise<string>;
  /** Waits until the kind of every CRD can be used. */
  served(): Promise<unknown>;
  /** Waits until every Deployment, StatefulSet and DaemonSet has rolled out. */
  settle(): Promise<unknown>;
  kubelet: FakeKubelet;
  /** Requests since the start or the last `clearAudit`, in the order in which they arrived. */
  requests(): Promise<AuditedRequest[]>;
  /** Those of `requests` that succeeded and may have changed something. */
  writes(): Promise<AuditedRequest[]>;
  clearAudit(): Promise<void>;
  /** Host name, such as `hook.demo.svc`, to the loopback port at which the API server finds it. */
  routes: Map<string, number>;
  /** Starts a webhook, and routes `host` to it. It stops with the cluster. */
  serveWebhook(host: string, options?: WebhookOptions): Promise<Webhook>;
  /** The current process. SIGSTOP simulates a cluster that accepts connections and never responds. */
  apiServer(): ManagedProcess;
  stopApiServer(): Promise<void>;
  /** Starts it again, on the same port and with the same data. */
  startApiServer(): Promise<void>;
  stop(): Promise<void>;
}

type Cleanup = () => unknown;

/** A real control plane on loopback. It needs etcd, kube-apiserver, kube-controller-manager and openssl on PATH. */
export async function startCluster(options: ClusterOptions = {}): Promise<SandboxCluster> {
  const cleanups: Cleanup[] = [];
  const stop = async (): Promise<void> => {
    for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
  };
  try {
    return { ...(await startComponents(options, (cleanup) => cleanups.push(cleanup))), stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

async function startComponents(
  {
    name = 'sandbox',
    controllers = true,
    nodes = 1,
    auditBodies = false,
    apiServerFlags = [],
  }: ClusterOptions,
  onStop: (cleanup: Cleanup) => void,
): Promise<Omit<SandboxCluster, 'stop'>> {
  const directory = createTemporaryDirectory(name);
  onStop(directory.remove);
  const plane = await configureControlPlane(name, directory.path, auditBodies);
  const etcd = await acquireEtcd();
  onStop(etcd.stop);
  const proxy = await startServiceProxy();
  onStop(proxy.stop);
  const api = new SandboxApiClient(plane.server, plane.serving.cert, plane.tokens.sandbox);
  onStop(() => api.close());
  const createProbe = (path: string) => (): Promise<Json> => api.get(path).catch(() => false);

  let apiServer: ManagedProcess;
  const launchApiServer = async (): Promise<void> => {
    apiServer = startApiServer(plane, etcd.url, proxy.url, apiServerFlags);
    await apiServer.waitFor('the API server to be ready', createProbe('/readyz'));
    await apiServer.waitFor('the default namespace', createProbe('/api/v1/namespaces/default'));
  };
  onStop(() => apiServer.stop());
  await launchApiServer();

  const kubelet = new FakeKubelet(api);
  onStop(() => kubelet.stop());
  if (controllers) {
    const manager = startControllers(plane, proxy.url);
    onStop(() => manager.stop());
    await kubelet.start(plane.serving, nodes);
    await manager.waitFor(
      'the controllers',
      createProbe('/api/v1/namespaces/default/serviceaccounts/default'),
    );
  }

  const kubectl = (args: string[], input?: string): Promise<string> => {
    const env = {
      PATH: process.env.PATH,
      HOME: plane.directory,
      KUBECONFIG: getKubeconfigPath(plane, 'sandbox'),
    };
    return getCommandOutput('kubectl', args, { env, input });
  };
  const waitForCrds = (): Promise<unknown> =>
    waitFor(`the CRDs of ${name} to be served`, () => areAllCrdsServed(api));
  let clearedAt = '';
  const listRequests = async (): Promise<AuditedRequest[]> =>
    (await readAuditLog(plane.auditLog)).filter(({ at }) => at > clearedAt);

  return {
    name,
    server: plane.server,
    ca: plane.serving.cert,
    tokens: plane.tokens,
    clientCertificate: plane.client,
    kubeconfig: (user = 'fleetstep') => buildKubeconfig(plane, user),
    kubeconfigPath: (user = 'fleetstep') => getKubeconfigPath(plane, user),
    api,
    kubectl,
    async apply(manifests, ...flags) {
      const text =
        typeof manifests === 'string'
          ? manifests
          : JSON.stringify({ apiVersion: 'v1', kind: 'List', items: manifests });
      const output = await kubectl(['apply', '-f', '-', ...flags], text);
      if (/^customresourcedefinition\./m.test(output)) await waitForCrds();
      return output;
    },
    served: waitForCrds,
    settle: () => waitFor(`the workloads of ${name} to roll out`, () => areAllWorkloadsRolledOut(api)),
    kubelet,
    requests: listRequests,
    writes: async () => (await listRequests()).filter(isWrite),
    async clearAudit() {
      clearedAt = (await listRequests()).at(-1)?.at ?? clearedAt;
    },
    routes: proxy.routes,
    async serveWebhook(host, webhookOptions) {
      const webhook = await startWebhook([host], webhookOptions);
      onStop(webhook.stop);
      proxy.routes.set(host, webhook.port);
      return webhook;
    },
    apiServer: () => apiServer,
    stopApiServer: () => apiServer.stop(),
    startApiServer: launchApiServer,
  };
}
