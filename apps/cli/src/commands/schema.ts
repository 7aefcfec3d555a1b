import { z } from 'zod';
import { RESOURCE_KINDS } from '#client';
import { API_VERSION, UserError } from '#model';
import { RESOURCE_SCHEMAS } from '../files/resources.js';
import { findKind } from '../kinds.js';
import { printOutput } from '../output.js';

/** Prints the JSON Schema of the files that `apply` accepts, for one kind or for all. */
export async function printSchema(kindName: string | undefined): Promise<void> {
  const kinds = RESOURCE_KINDS.filter((kind) => kindName === undefined || kind === findKind(kindName));
  if (kinds.length === 0)
    throw new UserError(
      'invalid',
      `There is no kind "${kindName}". The kinds are ${RESOURCE_KINDS.join(', ')}.`,
    );
  const document = {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: 'A fleetstep resource',
    type: 'object',
    required: ['apiVersion', 'kind'],
    properties: { apiVersion: { const: API_VERSION }, kind: { enum: kinds } },
    // With oneOf, an editor would list every kind's errors for one misspelled field.
    allOf: kinds.map((kind) => ({
      if: { required: ['kind'], properties: { kind: { const: kind } } },
      // oxlint-disable-next-line unicorn/no-thenable -- JSON Schema's keyword
      then: buildFileSchema(RESOURCE_SCHEMAS[kind]),
    })),
  };
  await printOutput({ output: 'json' }, document);
}

function buildFileSchema(resource: z.ZodType): object {
  const { $schema: _dialect, ...inputSchema } = z.toJSONSchema(resource, {
    target: 'draft-07',
    io: 'input',
    unrepresentable: 'any',
    override({ jsonSchema }) {
      delete jsonSchema.format;
      // The loader reads `1.10` and `true` as strings wherever the schema expects a string.
      if (jsonSchema.type === 'string' && !jsonSchema.enum && !jsonSchema.const)
        Object.assign(jsonSchema, { type: ['string', 'number', 'boolean'] });
    },
  });
  return {
    ...inputSchema,
    properties: { ...inputSchema.properties, status: { description: 'Printed by get, and ignored.' } },
  };
}
