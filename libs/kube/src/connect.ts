import { ApiDiscovery } from './discovery.js';
import { resolveContext } from './kubeconfig.js';
import { createReader } from './reader.js';
import { SchemaPropagationWaiter } from './schema-propagation.js';
import { CrdCache } from './crd-cache.js';
import { ApiTransport } from './transport.js';
import type { KubeClient, Timeouts } from './types.js';
import { createWriter } from './writer.js';

export interface ConnectOptions {
  /** Which credential plugins may run. Default: none. */
  isCommandAllowed?: (command: string) => boolean;
  timeouts?: Partial<Timeouts>;
}

/** `request` exceeds the API server's 60 s timeout, whose error response is more informative than ours. */
const DEFAULT_TIMEOUTS_MS: Timeouts = { connect: 5000, request: 65_000, retry: 5000, watch: 30_000 };

/** Throws `UserError` if `kubeconfig` is invalid or not allowed. Connects on the first request. */
export function createKubeClient(
  kubeconfig: string,
  context?: string,
  options: ConnectOptions = {},
): KubeClient {
  const kubeconfigContext = resolveContext(kubeconfig, context, options.isCommandAllowed ?? (() => false));
  const transport = new ApiTransport(kubeconfigContext, { ...DEFAULT_TIMEOUTS_MS, ...options.timeouts });
  const api = {
    transport,
    discovery: new ApiDiscovery(transport),
    schemaWaiter: new SchemaPropagationWaiter(transport),
    crdCache: new CrdCache(transport),
  };
  return {
    reader: createReader(api),
    writer: (guard) => createWriter(api, guard),
    close: async () => transport.close(),
  };
}
