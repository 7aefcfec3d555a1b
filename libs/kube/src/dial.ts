import { once } from 'node:events';
import { type IncomingMessage, request as httpRequest } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { connect as connectTcp, isIP, type Socket } from 'node:net';
import {
  checkServerIdentity,
  connect as connectTls,
  type ConnectionOptions,
  createSecureContext,
  getCACertificates,
} from 'node:tls';
import { formatDuration } from '#model';
import { type Credential, decodeBase64 } from './credentials.js';
import { withTimeout } from './timeout.js';
import type { ClusterEntry } from './kubeconfig.js';
import { findProxyUrl } from './proxy.js';

export type Dialer = (protocols: string[]) => Promise<Socket>;

/** No connection could be made. */
export class DialError extends Error {}

interface Address {
  host: string;
  port: number;
}

const DEFAULT_PORTS: Record<string, number> = { 'http:': 80, 'https:': 443, 'socks5:': 1080 };

/** Returns a function that opens a socket to the server. `timeoutMs` covers the proxy, TCP and the TLS handshake. */
export function createDialer(cluster: ClusterEntry, credential: Credential, timeoutMs: number): Dialer {
  const server = new URL(cluster.server);
  const proxy = findProxyUrl(cluster, process.env);
  const name = cluster['tls-server-name'] ?? getAddress(server).host;
  const ca = decodeBase64(cluster['certificate-authority-data']);
  const { cert, key } = credential;
  const secureContext = createSecureContext({ ca, cert, key });
  const rejectUnauthorized = !cluster['insecure-skip-tls-verify'];
  // Like kubectl, use the cluster's TLS settings for an HTTPS proxy. Publicly trusted CAs are accepted too.
  const getProxyTlsOptions = (): ConnectionOptions => ({
    ca: ca && [ca, ...getCACertificates()],
    cert,
    key,
    rejectUnauthorized,
  });

  const openSocket = async (protocols: string[], signal: AbortSignal): Promise<Socket> => {
    const tcpSocket = await (proxy
      ? dialThroughProxy(new URL(proxy), server, getProxyTlsOptions, signal)
      : dialTcp(getAddress(server), signal));
    tcpSocket.setNoDelay();
    if (server.protocol === 'http:') return tcpSocket;
    const socket = connectTls({
      socket: tcpSocket,
      secureContext,
      ALPNProtocols: protocols,
      rejectUnauthorized,
      // An IP address is not a valid SNI name, but a certificate can be verified against one.
      servername: isIP(name) ? undefined : name,
      checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
    });
    return waitForConnection(socket, 'secureConnect', signal);
  };
  const createTimeoutError = (): Error =>
    new Error(`connection timed out after ${formatDuration(timeoutMs)}`);
  return (protocols) =>
    withTimeout((signal) => openSocket(protocols, signal), timeoutMs, undefined, createTimeoutError).catch(
      (cause: NodeJS.ErrnoException) => {
        // The AggregateError for several addresses has a `code` but no `message`.
        throw new DialError(cause.message || cause.code, { cause });
      },
    );
}

function getAddress({ hostname, port, protocol }: URL): Address {
  return { host: hostname.replace(/^\[|\]$/g, ''), port: Number(port || DEFAULT_PORTS[protocol]) };
}

function dialTcp(address: Address, signal: AbortSignal): Promise<Socket> {
  return waitForConnection(connectTcp(address), 'connect', signal);
}

async function waitForConnection(socket: Socket, event: string, signal: AbortSignal): Promise<Socket> {
  // Prevents an unhandled 'error' event before the caller adds its listener.
  socket.on('error', () => undefined);
  signal.addEventListener('abort', () => socket.destroy());
  await once(socket, event, { signal });
  return socket;
}

async function dialThroughProxy(
  proxy: URL,
  server: URL,
  getTlsOptions: () => ConnectionOptions,
  signal: AbortSignal,
): Promise<Socket> {
  const [userId, password] = [proxy.username, proxy.password].map(decodeURIComponent);
  const destination = getAddress(server);
  if (proxy.protocol.startsWith('socks5')) {
    const { SocksClient } = await import('socks');
    const { socket } = await SocksClient.createConnection({
      command: 'connect',
      proxy: { ...getAddress(proxy), type: 5, userId, password },
      destination,
      existing_socket: await dialTcp(getAddress(proxy), signal),
    }).catch((error: Error) => {
      // The library's error object contains the proxy's password.
      throw new Error(error.message);
    });
    return socket;
  }

  const path = `${server.hostname}:${destination.port}`;
  const authHeaders = userId && {
    'proxy-authorization': `Basic ${Buffer.from(`${userId}:${password}`).toString('base64')}`,
  };
  const isSecure = proxy.protocol === 'https:';
  const { host, port } = getAddress(proxy);
  const servername = isIP(host) ? '' : host;
  const request = (isSecure ? httpsRequest : httpRequest)({
    ...(isSecure && getTlsOptions()),
    host,
    port,
    servername,
    method: 'CONNECT',
    path,
    headers: { host: path, ...authHeaders },
    agent: false,
    signal,
  });
  const [{ statusCode }, socket] = (await once(request.end(), 'connect')) as [IncomingMessage, Socket];
  if (statusCode === 200) return socket;
  socket.destroy();
  throw new Error(`the proxy responded with HTTP ${statusCode}`);
}
