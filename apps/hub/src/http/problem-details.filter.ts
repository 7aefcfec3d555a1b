import { STATUS_CODES } from 'node:http';
import { Catch, HttpException, type ArgumentsHost, type ExceptionFilter } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { Logger } from 'pino';
import {
  LIMITS,
  getErrorMessage,
  redactUrls,
  UserError,
  ValidationError,
  type ErrorKind,
  type ProblemDetails,
} from '#model';
import { toOutageError } from '#store';
import { TooManyRequestsError } from '../auth/rate-limiter.js';

const STATUS: Record<ErrorKind, number> = {
  invalid: 400,
  forbidden: 403,
  'not-found': 404,
  conflict: 409,
  unavailable: 503,
};

/** Replaces the framework's error messages, which suggest no fix. */
const REMEDIES: Record<number, string> = {
  404: 'The hub has no such route. /openapi.json lists them.',
  413: `The request is too large. A resource may have ${LIMITS.resourceBytes / 2 ** 20} MiB, and a release ${LIMITS.releaseBytes / 2 ** 20} MiB unpacked.`,
  415: 'Send "Content-Type: application/json", or application/gzip for a release.',
};

/** Sends every error as RFC 9457 problem details. The cause of an unexpected error is only logged. */
@Catch()
export class ProblemDetailsFilter implements ExceptionFilter {
  constructor(private readonly log: Logger) {}

  catch(error: unknown, host: ArgumentsHost): void {
    const http = host.switchToHttp();
    this.send(error, http.getRequest(), http.getResponse());
  }

  send(thrown: unknown, request: FastifyRequest, reply: FastifyReply): void {
    const error = toOutageError(thrown) ?? thrown;
    const status = getHttpStatus(error);
    let detail = error instanceof UserError ? error.message : (REMEDIES[status] ?? getErrorMessage(error));
    if (status === 500) {
      this.log.error({ err: error, request: request.id }, 'A request failed');
      detail = `The hub failed unexpectedly. Its log has the cause, under "${request.id}".`;
    }
    // An event stream has already sent its headers and ended.
    if (reply.sent) return;
    const problem: ProblemDetails = {
      type: 'about:blank',
      title: STATUS_CODES[status] ?? 'Error',
      status,
      detail: redactUrls(detail),
      ...(error instanceof ValidationError && { errors: error.issues }),
    };
    if (error instanceof TooManyRequestsError) reply.header('Retry-After', error.retryAfterSeconds);
    if (status === 401) reply.header('WWW-Authenticate', 'Bearer');
    void reply.code(status).type('application/problem+json').send(JSON.stringify(problem));
  }
}

function getHttpStatus(error: unknown): number {
  if (error instanceof UserError) return STATUS[error.kind];
  if (error instanceof HttpException) return error.getStatus();
  const { statusCode = 500 } = (error ?? {}) as { statusCode?: number };
  return statusCode >= 400 && statusCode < 500 ? statusCode : 500;
}
