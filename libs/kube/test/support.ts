import { once } from 'node:events';
import { createServer as createHttpsServer, request } from 'node:https';
import { connect as connectSocket, createServer } from 'node:net';
import { createServer as createTlsServer } from 'node:tls';
import { listen, createCertificate } from '#sandbox';

export const toBase64 = (text) => Buffer.from(text).toString('base64');

export function buildKubeconfig(cluster, { server = {}, user = { token: cluster.tokens.fleetstep } } = {}) {
  return JSON.stringify({
    'current-context': 'test',
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
    clusters: [
      {
        name: 'test',
        cluster: { server: cluster.server, 'certificate-authority-data': toBase64(cluster.ca), ...server },
      },
    ],
    users: [{ name: 'test', user }],
  });
}

export function buildConfigMap(name, data = {}, labels = {}) {
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name, namespace: 'default', labels }, data };
}

/** A loopback TCP relay to the API server, whose connections can be closed or stalled. */
export async function startRelay(cluster, handshake = async () => {}, certificate?) {
  const pairs = new Set<any>();
  const relay = {
    opened: 0,
    port: 0,
    cut() {
      for (const pair of pairs) for (const socket of pair) socket.destroy();
    },
    silence() {
      for (const pair of pairs) for (const socket of pair) socket.unpipe().pause();
    },
    stop() {
      server.close();
      relay.cut();
    },
  };
  const server = (certificate ? createTlsServer : createServer)({ ...certificate }, async (client) => {
    relay.opened++;
    client.on('error', () => {});
    await handshake(client);
    const upstream = connectSocket(Number(new URL(cluster.server).port), '127.0.0.1').on('error', () => {});
    pairs.add([client, upstream]);
    client.pipe(upstream).pipe(client);
  });
  relay.port = await listen(server);
  return relay;
}

/** An HTTP/1.1 gateway that serves the cluster under a path. `intercept` may delay a request, or respond to it. */
export async function startGateway(cluster, intercept) {
  const certificate = await createCertificate();
  const gateway = createHttpsServer(certificate, async (incoming, response) => {
    await intercept(incoming, response);
    if (response.writableEnded) return;
    const { method, url, headers } = incoming;
    const forwarded = request(cluster.server, {
      method,
      path: url.replace('/k8s/c-1', ''),
      headers,
      ca: cluster.ca,
    });
    forwarded.on('response', (upstreamResponse) =>
      upstreamResponse.pipe(response.writeHead(upstreamResponse.statusCode, upstreamResponse.headers)),
    );
    incoming.pipe(forwarded.on('error', () => response.destroy()));
  });
  const server = {
    server: `https://127.0.0.1:${await listen(gateway)}/k8s/c-1`,
    'certificate-authority-data': toBase64(certificate.cert),
  };
  return { kubeconfig: buildKubeconfig(cluster, { server }), stop: () => void gateway.close() };
}

/** Handshakes that make a relay a proxy. */
export const PROXIES = {
  async http(socket) {
    await once(socket, 'data');
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
  },
  async socks5(socket) {
    await once(socket, 'data');
    socket.write(Buffer.from([5, 0]));
    await once(socket, 'data');
    socket.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
  },
};
