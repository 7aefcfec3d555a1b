/** A CRD's structural OpenAPI schema. */
export interface OpenApiSchema {
  type?: string;
  properties?: Record<string, OpenApiSchema>;
  additionalProperties?: OpenApiSchema | boolean;
  items?: OpenApiSchema;
  default?: unknown;
  required?: string[];
  enum?: unknown[];
  format?: string;
  exclusiveMinimum?: boolean;
  exclusiveMaximum?: boolean;
  'x-kubernetes-preserve-unknown-fields'?: boolean;
  'x-kubernetes-embedded-resource'?: boolean;
  'x-kubernetes-int-or-string'?: boolean;
  'x-kubernetes-list-map-keys'?: string[];
  'x-kubernetes-validations'?: { rule: string; message?: string }[];
  [keyword: string]: unknown;
}

/** Accepts and preserves any value. */
export const ANY_SCHEMA: OpenApiSchema = { 'x-kubernetes-preserve-unknown-fields': true };

/** The schema of the field `key` (default: any undeclared field), or undefined if the server prunes it. */
export function getFieldSchema(schema: OpenApiSchema, key?: string): OpenApiSchema | undefined {
  const { properties = {}, additionalProperties } = schema;
  if (key !== undefined && Object.hasOwn(properties, key)) return properties[key];
  if (additionalProperties) return additionalProperties === true ? {} : additionalProperties;
  return schema['x-kubernetes-preserve-unknown-fields'] ? ANY_SCHEMA : undefined;
}

export function getItemSchema(schema: OpenApiSchema): OpenApiSchema {
  if (!schema['x-kubernetes-preserve-unknown-fields']) return schema.items ?? {};
  return schema.items ? { ...schema.items, ...ANY_SCHEMA } : ANY_SCHEMA;
}

/** Applies the defaults of `schema` to the top-level fields of `object`. */
export function withDefaults(
  object: Record<string, unknown>,
  schema: OpenApiSchema,
): Record<string, unknown> {
  const defaults = Object.entries(schema.properties ?? {})
    .filter(([key, field]) => field.default !== undefined && (object[key] ?? undefined) === undefined)
    .map(([key, field]) => [key, field.default]);
  return defaults.length > 0 ? { ...object, ...Object.fromEntries(defaults) } : object;
}
