import { createHash } from 'node:crypto';
import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { lastValueFrom, of, type Observable } from 'rxjs';
import { UserError } from '#model';
import type { ServiceFactory } from '#services';
import { getSession } from './authentication.js';
import { getRawBody } from './body-parser.js';

/** Replays the first response to a POST that repeats an `Idempotency-Key`. PUT and DELETE are already idempotent. */
export class IdempotencyInterceptor implements NestInterceptor {
  constructor(private readonly services: ServiceFactory) {}

  async intercept(context: ExecutionContext, next: CallHandler): Promise<Observable<unknown>> {
    const request = context.switchToHttp().getRequest<FastifyRequest>();
    const reply = context.switchToHttp().getResponse<FastifyReply>();
    const key = request.headers['idempotency-key'];
    const caller = getSession(request)?.authorizer.caller;
    if (request.method !== 'POST' || typeof key !== 'string' || !caller) return next.handle();
    // This response contains a token, which is never stored. The token's unique name prevents a duplicate.
    if (request.routeOptions.url === '/api/v1/tokens') return next.handle();
    if (key.length === 0 || key.length > 255) {
      throw new UserError('invalid', 'An Idempotency-Key has 1 to 255 characters. Use a UUID.');
    }
    const fingerprint = createHash('sha256')
      .update(`${request.url}\n`)
      .update(getRawBody(request) ?? '')
      .digest('hex');
    // A response is replayed only to the same caller with the same permissions.
    const scopedKey = JSON.stringify([caller.name, caller.role, caller.selector, key]);
    const { body, headers } = await this.services.idempotency.runOnce(scopedKey, fingerprint, async () => ({
      body: (await lastValueFrom(next.handle())) as unknown,
      headers: reply.getHeaders(),
    }));
    reply.headers(headers);
    return of(body);
  }
}
