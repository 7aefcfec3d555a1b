/** The subset of JSON Schema that determines each field's type. */
export interface SchemaNode {
  type?: string | string[];
  format?: string;
  properties?: Record<string, SchemaNode>;
  additionalProperties?: SchemaNode | boolean;
  items?: SchemaNode;
  anyOf?: SchemaNode[];
  oneOf?: SchemaNode[];
}

function listAlternatives(schema: SchemaNode): SchemaNode[] {
  return (schema.anyOf ?? schema.oneOf)?.flatMap(listAlternatives) ?? [schema];
}

/** Helm values have no schema, so their types follow from the YAML syntax, as in a values file. */
export function isHelmValues(schema: SchemaNode): boolean {
  return listAlternatives(schema).some(({ format }) => format === 'helm-values');
}

export function getChildSchema(schema: SchemaNode, key: string | number): SchemaNode {
  if (isHelmValues(schema)) return { format: 'helm-values' };
  const anyOf = listAlternatives(schema).flatMap(({ properties = {}, additionalProperties, items }) => {
    const propertySchema = Object.hasOwn(properties, key) ? properties[key] : additionalProperties;
    const childSchema = typeof key === 'number' ? items : propertySchema;
    return typeof childSchema === 'object' ? [childSchema] : [];
  });
  return { anyOf };
}

export function allowsType(schema: SchemaNode, ...types: string[]): boolean {
  return listAlternatives(schema).some(({ type = [] }) => [type].flat().some((name) => types.includes(name)));
}

/** Converts `text` to the type of `schema`: `1.10` and `no` remain strings where a string is expected. */
export function coerceScalar(text: string, schema: SchemaNode): string | number | boolean {
  if (allowsType(schema, 'integer', 'number') && /^[-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?$/i.test(text))
    return Number(text);
  if (allowsType(schema, 'boolean')) {
    if (/^(?:true|yes|y|on)$/i.test(text)) return true;
    if (/^(?:false|no|n|off)$/i.test(text)) return false;
  }
  return text;
}
