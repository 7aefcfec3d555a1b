import { z } from 'zod';
import { HubError } from '#client';
import {
  API_VERSION,
  autoUpgradeSchema,
  clusterSchema,
  formatIssue,
  LIMITS,
  findClosestMatch,
  productSchema,
  rolloutSchema,
  UserError,
  validateSchema,
  ValidationError,
  windowSchema,
  type ValidationIssue,
} from '#model';
import type { SchemaNode } from './type-coercion.js';
import { formatPath, readText } from './read-file.js';
import { parseYaml, type YamlNode } from './yaml.js';

/** In apply order: resources that block hops come before those that start them. */
export const RESOURCE_SCHEMAS = {
  Window: windowSchema,
  Cluster: clusterSchema,
  Product: productSchema,
  AutoUpgrade: autoUpgradeSchema,
  Rollout: rolloutSchema,
};
type Kind = keyof typeof RESOURCE_SCHEMAS;
export type Resource = z.output<(typeof RESOURCE_SCHEMAS)[Kind]>;

/** Allows one resource of the maximum size, plus others. */
const MAX_FILE_BYTES = 2 * LIMITS.resourceBytes;

/** Returns one node per resource, also if the file is a list, as printed by `get -o yaml`. */
export async function readResourceNodes(path: string): Promise<YamlNode[]> {
  const text = await readText(path, MAX_FILE_BYTES);
  const sources = parseYaml(formatPath(path), text).flatMap(
    (document) => document.entries('items') ?? [document],
  );
  if (sources.length > 1 || Buffer.byteLength(text) <= LIMITS.resourceBytes) return sources;
  throw new UserError(
    'invalid',
    `${formatPath(path)} is larger than 4 MiB, the limit for one resource. Make it smaller.`,
  );
}

const jsonSchemas = new Map<Kind, SchemaNode>();

export function parseResource(source: YamlNode): Resource {
  const kind = parseKind(source);
  const schema = RESOURCE_SCHEMAS[kind];
  const jsonSchema =
    jsonSchemas.get(kind) ?? (z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' }) as SchemaNode);
  jsonSchemas.set(kind, jsonSchema);
  const { status: _printedByGet, ...fields } = source.read(jsonSchema) as Record<string, unknown>;
  try {
    return validateSchema(schema, fields);
  } catch (error) {
    throw addErrorLocation(source, error);
  }
}

function parseKind(source: YamlNode): Kind {
  const kind = source.text('kind');
  const apiVersion = source.text('apiVersion');
  if (kind && Object.hasOwn(RESOURCE_SCHEMAS, kind)) return kind as Kind;
  const kinds = Object.keys(RESOURCE_SCHEMAS);
  const suggestion = kind && findClosestMatch(kind, kinds);
  const hasOtherApiVersion = apiVersion && apiVersion !== API_VERSION;
  const hint =
    suggestion && !hasOtherApiVersion
      ? `did you mean "${suggestion}"?`
      : `a resource has "apiVersion: ${API_VERSION}" and one of the kinds ${kinds.join(', ')}`;
  const problem = kind ? `fleetstep has no kind "${kind}"` : 'this has no kind';
  throw new UserError('invalid', `${source.getLocation(['kind'])}: ${problem}; ${hint}`);
}

/**
 * Prefixes a local or hub validation error with its file and line. `defaultPath` locates an error that names
 * no field.
 */
export function addErrorLocation(
  source: YamlNode,
  error: unknown,
  defaultPath: ValidationIssue['path'] = [],
): unknown {
  const fromHub = error instanceof HubError && [400, 404, 413, 422].includes(error.status);
  if (!fromHub && !(error instanceof UserError)) return error;
  const issues = error instanceof HubError || error instanceof ValidationError ? error.issues : [];
  const lines = issues.map((issue) => `${source.getLocation(issue.path)}: ${formatIssue(issue)}`);
  return new UserError('invalid', lines.join('\n') || `${source.getLocation(defaultPath)}: ${error.message}`);
}
