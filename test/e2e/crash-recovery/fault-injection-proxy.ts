import { writeFile } from 'node:fs/promises';
import { createSecureServer } from 'node:http2';
import { Agent, request } from 'node:https';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { listen, createCertificate, type SandboxCluster } from '#sandbox';

export interface Fault {
  /** The response's status, or `reset` to close the stream without one. */
  status: number | 'reset';
  /** Whether the API server processes the request first, so that only its response is lost. */
  isApplied?: boolean;
}

function sendFault(response, { status }: Fault): void {
  if (status === 'reset') return void response.destroy(new Error('injected reset'));
  const body = {
    kind: 'Status',
    apiVersion: 'v1',
    status: 'Failure',
    code: status,
    message: 'injected fault',
  };
  const headers = { 'content-type': 'application/json', ...(status === 429 && { 'retry-after': '0' }) };
  response.writeHead(status, headers).end(JSON.stringify(body));
}

/**
 * Stands between fleetstep and a real API server. It calls `onWrite` once the server has applied a write, and
 * before fleetstep receives the response: the worst moment for a crash. `getFault` can fail any request.
 */
export async function startFaultProxy(cluster: SandboxCluster, directory: string) {
  const certificate = await createCertificate();
  const agent = new Agent({ ca: cluster.ca, keepAlive: true });
  const server = createSecureServer({ ...certificate, allowHTTP1: true }, async (incoming, outgoing) => {
    const { method, url } = incoming;
    const headers = Object.fromEntries(
      Object.entries(incoming.headers).filter(([name]) => !name.startsWith(':')),
    );
    const writes = method !== 'GET' && !/dryRun=|accessreviews/.test(url);
    if (writes) faultProxy.attempts++;
    const body = await buffer(incoming).catch(() => undefined);
    if (!body) return;
    const fault = faultProxy.getFault({ method, url, isWrite: writes });
    if (fault && !fault.isApplied) return sendFault(outgoing, fault);
    headers['content-length'] = String(body.length);
    const forwarded = request(cluster.server + url, { method, headers, agent }, async (reply) => {
      if (writes && reply.statusCode! < 300) await faultProxy.onWrite(`${method} ${url.split('?')[0]}`);
      if (fault) return (reply.resume(), sendFault(outgoing, fault));
      const kept = ['content-type', 'content-encoding', 'retry-after'].filter((name) => reply.headers[name]);
      if (outgoing.stream?.destroyed) return void reply.destroy();
      outgoing.writeHead(
        reply.statusCode!,
        Object.fromEntries(kept.map((name) => [name, reply.headers[name]])),
      );
      pipeline(reply, outgoing, () => {});
    });
    forwarded.on('error', () => outgoing.destroy()).end(body);
  });

  const kubeconfig = join(directory, 'tripwire.kubeconfig');
  const toBase64 = (text: string) => Buffer.from(text).toString('base64');
  const rerouted = cluster
    .kubeconfig()
    .replace(cluster.server, `https://127.0.0.1:${await listen(server)}`)
    .replace(toBase64(cluster.ca), toBase64(certificate.cert));
  await writeFile(kubeconfig, rerouted);

  const faultProxy = {
    kubeconfig,
    /** Writes that were sent, whether or not the server took them. */
    attempts: 0,
    onWrite: async (_write: string) => {},
    getFault: (_request: { method: string; url: string; isWrite: boolean }): Fault | undefined => undefined,
    stop() {
      server.close();
      agent.destroy();
    },
  };
  return faultProxy;
}
