import { createRequire } from 'node:module';
import type { NestFastifyApplication } from '@nestjs/platform-fastify';
import { DocumentBuilder, SwaggerModule, type OpenAPIObject } from '@nestjs/swagger';
import { problemSchema } from '#model';
import { PUBLIC_ROUTES } from './authentication.js';
import { describeSchema } from './openapi-components.js';

const IDEMPOTENCY_KEY = {
  name: 'Idempotency-Key',
  in: 'header',
  description: 'A repeated request within 24 hours gets the first response.',
  schema: { type: 'string', maxLength: 255 },
} as const;

const PROBLEM = {
  description: 'An error',
  content: { 'application/problem+json': { schema: { $ref: '#/components/schemas/Problem' } } },
};

/** Builds the document on the first request, to keep it out of the startup time. */
export function serveOpenApi(app: NestFastifyApplication): void {
  let document: OpenAPIObject | undefined;
  app
    .getHttpAdapter()
    .getInstance()
    .get('/openapi.json', async () => (document ??= describeApi(app)));
}

function describeApi(app: NestFastifyApplication): OpenAPIObject {
  const { version, description } = createRequire(import.meta.url)('#package') as Record<string, string>;
  const base = new DocumentBuilder()
    .setTitle('fleetstep')
    .setDescription(description ?? '')
    .setVersion(version ?? '')
    .addSecurity('bearer', { type: 'http', scheme: 'bearer' })
    .addSecurityRequirements('bearer');
  const document = SwaggerModule.createDocument(app, base.build(), {
    standardSchemaConverter: describeSchema,
  });
  document.components = {
    ...document.components,
    schemas: { ...document.components?.schemas, Problem: describeSchema(problemSchema).schema },
  };

  for (const [path, { get, put, post, delete: remove }] of Object.entries(document.paths)) {
    post?.parameters?.push(IDEMPOTENCY_KEY);
    for (const operation of [get, put, post, remove]) {
      if (!operation) continue;
      operation.responses.default = PROBLEM;
      if (PUBLIC_ROUTES.has(path)) operation.security = [];
    }
  }
  return document;
}
