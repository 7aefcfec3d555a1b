import { once } from 'node:events';
import { createServer } from 'node:http';
import { getErrorMessage, UserError } from '#model';
import type { Store } from '#store';

/** Serves `/healthz` and `/readyz`, as a hub does. Returns a function that stops the server. */
export async function serveProbes(store: Store, host: string, port: number): Promise<() => void> {
  const server = createServer(async ({ url }, response) => {
    const status = url === '/healthz' ? 200 : url !== '/readyz' ? 404 : (await store.isReady()) ? 200 : 503;
    response.writeHead(status).end();
  });
  await once(server.listen(port, host), 'listening').catch((error: unknown) => {
    throw new UserError(
      'invalid',
      `The worker cannot listen on ${host} port ${port}: ${getErrorMessage(error)}. Choose another with --port or --host.`,
    );
  });
  return () => void server.close();
}
