import type { FastifyInstance } from 'fastify';
import type { Chat } from '#chat';
import { chatServiceSchema, type ChatService } from '#model';
import type { ServiceFactory } from '#services';
import { RateLimiter } from '../auth/rate-limiter.js';
import type { BackgroundComponent } from '../background-component.js';

/** A button interaction's payload includes the entire message. */
const MAX_BODY_BYTES = 256 * 1024;
const AUDIT_RATE_LIMIT = { perSecond: 1, burst: 100 };

const getChatRoute = (service: ChatService): string => `/chat/${service}`;
export const CHAT_ROUTES = chatServiceSchema.options.map(getChatRoute);

/** These routes take no bearer token. Each request is verified from its raw body. */
export function serveChat(
  server: FastifyInstance,
  services: ServiceFactory,
  component: BackgroundComponent<Chat>,
): void {
  const auditLimiter = new RateLimiter(AUDIT_RATE_LIMIT.perSecond, AUDIT_RATE_LIMIT.burst);
  void server.register(async (scope) => {
    scope.removeAllContentTypeParsers();
    scope.addContentTypeParser('*', { parseAs: 'buffer' }, async (_request: unknown, body: Buffer) => body);
    for (const via of chatServiceSchema.options) {
      scope.post<{ Body?: Buffer }>(
        getChatRoute(via),
        { bodyLimit: MAX_BODY_BYTES },
        async (request, reply) => {
          const { headers, body = Buffer.alloc(0), ip } = request;
          const chat = component.instance;
          const verificationError = chat
            ? chat.receive(via, { headers, body })
            : 'Chat is not set up on this hub';
          if (verificationError === undefined) return reply.send();
          if (auditLimiter.takeToken(ip, performance.now()) === 0) {
            const auditEvent = {
              action: 'request',
              target: `POST ${getChatRoute(via)}`,
              detail: verificationError,
            };
            await services.recordDenial({ name: 'anonymous', via, from: ip }, auditEvent);
          }
          const problem = {
            type: 'about:blank',
            title: 'Unauthorized',
            status: 401,
            detail: `${verificationError}.`,
          };
          return reply.status(401).type('application/problem+json').send(problem);
        },
      );
    }
  });
}
