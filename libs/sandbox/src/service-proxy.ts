import { createServer } from 'node:http';
import { connect } from 'node:net';
import { pipeline, type Duplex } from 'node:stream';
import { listen, LOOPBACK } from './ports.js';

export interface ServiceProxy {
  url: string;
  /** Host name, such as `hook.demo.svc`, to a loopback port. */
  routes: Map<string, number>;
  stop(): void;
}

/** The API server's egress proxy. It connects only to the loopback ports in `routes`, and does no DNS lookup. */
export async function startServiceProxy(): Promise<ServiceProxy> {
  const routes = new Map<string, number>();
  const tunnels = new Set<Duplex>();
  const server = createServer((_, response) => response.writeHead(405).end());
  server.on('connect', (request, client) => {
    client.on('error', () => client.destroy());
    const port = routes.get((request.url ?? '').replace(/:\d+$/, ''));
    if (port === undefined) return void client.end('HTTP/1.1 502 No such service in the sandbox\r\n\r\n');
    tunnels.add(client);
    client.write('HTTP/1.1 200 OK\r\n\r\n');
    pipeline(client, connect(port, LOOPBACK).setNoDelay(), client, () => tunnels.delete(client));
  });
  return {
    url: `http://${LOOPBACK}:${await listen(server)}`,
    routes,
    stop() {
      server.close();
      for (const tunnel of tunnels) tunnel.destroy();
    },
  };
}
