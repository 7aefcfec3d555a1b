import { randomUUID } from 'node:crypto';
import { isIPv6, type AddressInfo } from 'node:net';
import { NestFactory } from '@nestjs/core';
import { FastifyAdapter, type NestFastifyApplication } from '@nestjs/platform-fastify';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import type { Logger } from 'pino';
import { getErrorMessage, UserError } from '#model';
import { ServiceFactory } from '#services';
import { AUTHENTICATOR } from '../auth.module.js';
import { watchCertificate } from '../auth/tls.js';
import { CHAT } from '../chat.module.js';
import { getErrorCode } from '../data-directory/sockets.js';
import { HubModule, type HubModuleOptions } from '../hub.module.js';
import { requireToken } from './authentication.js';
import { registerBodyParsers, SchemaPipe } from './body-parser.js';
import { serveDashboard } from './dashboard.js';
import { serveChat } from './chat.js';
import { IdempotencyInterceptor } from './idempotency.interceptor.js';
import { ShutdownSignal } from './shutdown-signal.js';
import { serveOpenApi } from './openapi.js';
import { ProblemDetailsFilter } from './problem-details.filter.js';

/** The time that in-flight requests have to finish at shutdown. */
const SHUTDOWN_GRACE_MS = 5000;

/** The loopback address for each wildcard listen address. */
const LOOPBACK: Record<string, string> = { '0.0.0.0': '127.0.0.1', '::': '::1' };

interface ApiOptions extends HubModuleOptions {
  host: string;
  port: number;
}

/** Starts the Nest application. `close` closes the HTTP server and then runs the shutdown hooks. */
export async function serveApi(options: ApiOptions): Promise<{ url: string; close(): Promise<void> }> {
  const { host, port, access, log } = options;
  const app = await createApp(options);
  await app.init().catch(async (error: unknown) => {
    await app.close();
    throw error;
  });
  try {
    await app.listen({ host, port });
  } catch (error) {
    await app.close();
    const cause =
      getErrorCode(error) === 'EADDRINUSE' ? 'the port is already in use' : getErrorMessage(error);
    throw new UserError(
      'invalid',
      `The hub cannot listen on ${host} port ${port}: ${cause}. Choose another with --port or --host.`,
    );
  }

  const server = app.getHttpServer();
  const boundAddress = server.address() as AddressInfo;
  const address = LOOPBACK[boundAddress.address] ?? boundAddress.address;
  const stopWatchingCertificate = access.tls && watchCertificate(server, access.tls, log);
  return {
    url: `${access.tls ? 'https' : 'http'}://${isIPv6(address) ? `[${address}]` : address}:${boundAddress.port}`,
    async close() {
      app.get(ShutdownSignal).abortAll();
      stopWatchingCertificate?.();
      // `closeIdleConnections` closes only the connections that are idle when it is called.
      const idleTimer = setInterval(() => server.closeIdleConnections(), 20);
      const graceTimer = setTimeout(() => server.closeAllConnections(), SHUTDOWN_GRACE_MS);
      await app.close().finally(() => {
        clearInterval(idleTimer);
        clearTimeout(graceTimer);
      });
    },
  };
}

async function createApp(options: ApiOptions): Promise<NestFastifyApplication> {
  const { access, log } = options;
  const problems = new ProblemDetailsFilter(log);
  const adapter = new FastifyAdapter({
    ...(access.tls && { https: access.tls.initial }),
    trustProxy: access.trustedProxies,
    genReqId: () => randomUUID(),
    // Limits receiving the request, not sending the response.
    requestTimeout: 600_000,
    return503OnClosing: false,
    routerOptions: { maxParamLength: 256 },
    frameworkErrors: (error: Error, request: FastifyRequest, reply: FastifyReply) =>
      problems.send(error, request, reply),
  });
  const app = await NestFactory.create<NestFastifyApplication>(HubModule.forRoot(options), adapter, {
    logger: false,
    abortOnError: false,
    bodyParser: false,
  });
  const services = app.get(ServiceFactory);
  const shutdownSignal = app.get(ShutdownSignal);
  const server = adapter.getInstance<FastifyInstance>();
  server.addHook('onRequest', async () => shutdownSignal.throwIfShuttingDown());
  requireToken(server, services, app.get(AUTHENTICATOR), access.rate);
  registerBodyParsers(server);
  logRequests(server, log);
  serveChat(server, services, app.get(CHAT));
  serveOpenApi(app);
  serveDashboard(server, access.issuers);
  return app
    .useGlobalFilters(problems)
    .useGlobalPipes(new SchemaPipe())
    .useGlobalInterceptors(new IdempotencyInterceptor(services));
}

/** Omits the headers, query and body, which may contain secrets. */
function logRequests(server: FastifyInstance, log: Logger): void {
  server.addHook('onResponse', async ({ id, method, url, ip }, { statusCode, elapsedTime }) => {
    const entry = { request: id, method, path: url.split('?', 1)[0], status: statusCode, from: ip };
    const level = method === 'GET' && statusCode !== 401 ? 'debug' : 'info';
    log[level]({ ...entry, ms: Math.round(elapsedTime) }, 'Request completed');
  });
}
