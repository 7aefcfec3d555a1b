import { createParamDecorator, type ExecutionContext } from '@nestjs/common';
import type { FastifyInstance, FastifyRequest } from 'fastify';
import type { Caller } from '#model';
import type { ServiceFactory, CallerServices } from '#services';
import type { Authenticator } from '../auth/authenticator.js';
import { AuthenticationError } from '../auth/authentication-error.js';
import { RateLimiter, TooManyRequestsError } from '../auth/rate-limiter.js';
import { CHAT_ROUTES } from './chat.js';
import { DASHBOARD_FILES } from './dashboard.js';

export const PUBLIC_ROUTES = new Set([
  '/healthz',
  '/readyz',
  '/openapi.json',
  ...CHAT_ROUTES,
  ...Object.keys(DASHBOARD_FILES),
]);

export const UPLOAD_ROUTE = '/api/v1/releases/:digest';

/** The burst size, in seconds of the caller's rate limit. */
const BURST_SECONDS = 20;
const FAILURE_RATE_LIMIT = { perSecond: 5, burst: 1000 };
const RECHECK_INTERVAL_MS = 2000;
const MAX_STREAMS_PER_CALLER = 100;

const authenticatedRequests = new WeakMap<
  FastifyRequest,
  { session: CallerServices; identify(): Promise<Caller> }
>();

/** Open event streams, by caller. */
const streamCounts = new Map<string, number>();

export function getSession(request: FastifyRequest): CallerServices | undefined {
  return authenticatedRequests.get(request)?.session;
}

/** Injects the services bound to the authenticated caller. */
export const CallerSession = createParamDecorator((_data: unknown, context: ExecutionContext) =>
  getSession(context.switchToHttp().getRequest()),
);

/**
 * Requires a token on every route outside `PUBLIC_ROUTES`. This is a hook and not a Nest guard, because guards
 * run after the body has been read, and a body may be a 128 MiB release.
 */
export function requireToken(
  server: FastifyInstance,
  services: ServiceFactory,
  authenticate: Authenticator,
  rate: number,
): void {
  const requestLimiter = new RateLimiter(rate, rate * BURST_SECONDS);
  const failureLimiter = new RateLimiter(FAILURE_RATE_LIMIT.perSecond, FAILURE_RATE_LIMIT.burst);

  // Only failures count against an IP address, so that one client cannot lock out others behind the same proxy.
  async function rejectRequest(error: unknown, { ip, method, routeOptions }: FastifyRequest): Promise<never> {
    if (!(error instanceof AuthenticationError)) throw error;
    const retryAfterSeconds = failureLimiter.takeToken(ip, performance.now());
    if (retryAfterSeconds > 0)
      throw new TooManyRequestsError(
        retryAfterSeconds,
        'Too many requests from this address had no valid token',
      );
    // Audits the route pattern, because the URL may contain anything.
    const target = `${method} ${routeOptions.url ?? '(no route)'}`;
    const auditEvent = { action: 'request', target, detail: error.reason };
    await services.recordDenial({ ...error.who, from: ip }, auditEvent);
    throw error;
  }

  server.addHook('onRequest', async (request) => {
    const route = request.routeOptions.url ?? '';
    if (PUBLIC_ROUTES.has(route)) return;
    const identify = (): Promise<Caller> => authenticate(request.headers.authorization);
    const caller = await identify().catch((error: unknown) => rejectRequest(error, request));
    const retryAfterSeconds = requestLimiter.takeToken(caller.name, performance.now());
    if (retryAfterSeconds > 0)
      throw new TooManyRequestsError(
        retryAfterSeconds,
        `${caller.name} is over the limit of ${rate} requests a second`,
      );
    const session = services.forCaller({ ...caller, from: request.ip });
    authenticatedRequests.set(request, { session, identify });
    if (route === UPLOAD_ROUTE) await session.releases.authorizeUpload();
  });
}

/**
 * Counts an event stream against the caller's limit. The returned signal aborts with `signal`, or shortly after
 * the request's token is revoked or expires.
 */
export function registerEventStream(request: FastifyRequest, signal: AbortSignal): AbortSignal {
  if (signal.aborted) return signal;
  const name = getSession(request)?.authorizer.caller.name ?? '';
  const adjustStreamCount = (change: number): unknown => {
    const openCount = (streamCounts.get(name) ?? 0) + change;
    return openCount > 0 ? streamCounts.set(name, openCount) : streamCounts.delete(name);
  };
  if (streamCounts.get(name) === MAX_STREAMS_PER_CALLER)
    throw new TooManyRequestsError(5, `${name} has ${MAX_STREAMS_PER_CALLER} event streams open`);
  adjustStreamCount(1);
  signal.addEventListener('abort', () => adjustStreamCount(-1));
  const controller = new AbortController();
  const abortStream = (): void => {
    clearInterval(timer);
    controller.abort();
  };
  const recheckToken = (): unknown =>
    authenticatedRequests
      .get(request)
      ?.identify()
      .catch((error: unknown) => error instanceof AuthenticationError && abortStream());
  const timer = setInterval(recheckToken, RECHECK_INTERVAL_MS);
  signal.addEventListener('abort', abortStream);
  return controller.signal;
}
