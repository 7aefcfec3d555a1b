import { createServer } from 'node:https';
import type { Certificate } from '../certificates.js';
import { listen } from '../ports.js';

export interface LogServer {
  port: number;
  stop(): void;
}

/** The kubelet's `/containerLogs/NAMESPACE/POD/CONTAINER`, to which the API server passes `pods/log`. */
export async function startLogServer(
  certificate: Certificate,
  getLines: (container: string) => string[] | undefined,
): Promise<LogServer> {
  const server = createServer(certificate, (request, response) => {
    const { pathname, searchParams } = new URL(request.url ?? '', 'https://kubelet');
    const lines = getLines(pathname.replace('/containerLogs/', ''));
    if (!lines) return void response.writeHead(400).end('the container is waiting to start');
    response.end(`${lines.slice(-Number(searchParams.get('tailLines'))).join('\n')}\n`);
  });
  return { port: await listen(server), stop: () => server.close().closeAllConnections() };
}
