import { UnsupportedMediaTypeException, type ArgumentMetadata, type PipeTransform } from '@nestjs/common';
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { z } from 'zod';
import { BACKUP_MEDIA_TYPE, LIMITS, MAX_BUNDLE_BYTES, UserError, validateSchema } from '#model';
import { UPLOAD_ROUTE } from './authentication.js';

const LARGE_BODIES = { 'application/gzip': UPLOAD_ROUTE, [BACKUP_MEDIA_TYPE]: '/api/v1/backup' };

const rawBodies = new WeakMap<FastifyRequest, Buffer>();

/** Returns the raw bytes of a JSON body. */
export function getRawBody(request: FastifyRequest): Buffer | undefined {
  return rawBodies.get(request);
}

export function registerBodyParsers(server: FastifyInstance): void {
  server.removeAllContentTypeParsers();
  server.addContentTypeParser(
    'application/json',
    { parseAs: 'buffer', bodyLimit: LIMITS.resourceBytes },
    async (request: FastifyRequest, body: Buffer) => {
      rawBodies.set(request, body);
      return body.length === 0 ? undefined : parseJson(body);
    },
  );
  server.addContentTypeParser(
    'application/gzip',
    { parseAs: 'buffer', bodyLimit: MAX_BUNDLE_BYTES },
    async (_request: FastifyRequest, body: Buffer) => body,
  );
  server.addContentTypeParser(BACKUP_MEDIA_TYPE, async (_request: FastifyRequest, stream: unknown) => stream);
  // Rejects large-body content types on all other routes, public ones included, before the body is read.
  server.addHook('preParsing', async ({ headers, routeOptions }) => {
    const type = headers['content-type']?.trim().toLowerCase() ?? '';
    for (const [largeType, route] of Object.entries(LARGE_BODIES))
      if (type.startsWith(largeType) && routeOptions.url !== route) throw new UnsupportedMediaTypeException();
  });
}

function parseJson(body: Buffer): unknown {
  let text: string;
  try {
    text = new TextDecoder('utf-8', { fatal: true }).decode(body);
  } catch {
    throw new UserError('invalid', 'The body is not UTF-8. Send it in that encoding.');
  }
  try {
    return JSON.parse(text);
  } catch (error) {
    // The parser's message may quote the body, which may contain a credential.
    const position = /at position \d+/.exec(String(error))?.[0];
    throw new UserError(
      'invalid',
      `The body is not valid JSON${position ? ` ${position}` : ''}. Fix it; for YAML, use "fleetstep apply -f".`,
    );
  }
}

/** Validates each parameter that has a schema, with the same messages as the CLI. */
export class SchemaPipe implements PipeTransform {
  transform(value: unknown, { schema, type, data }: ArgumentMetadata): unknown {
    if (!schema) return value;
    const parsed = schema as z.ZodType;
    if (type === 'body' && value === undefined && !parsed.safeParse(undefined).success) {
      throw new UserError('invalid', 'The request has no body. Send one as application/json.');
    }
    return data
      ? validateSchema(z.object({ [data]: parsed }), { [data]: value })[data]
      : validateSchema(parsed, value);
  }
}
