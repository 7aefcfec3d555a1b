import { getValueAt } from '../object.js';
import type { VariableResolver } from './substitute.js';
import type { NameValues } from './names.js';
import type { InferredVariables, VariableValue } from './infer-variables.js';

export type ReleaseSide = 'base' | 'next';

/** The variables inferred from one live object. */
export interface VariableSource extends InferredVariables {
  kind: string;
  nameValues: NameValues;
}

interface Subject {
  nameValues: NameValues;
  /** Absent while the object's name is being substituted. */
  key?: string;
  kind?: string;
}

const getVariable = (values: unknown, name: string): VariableValue | undefined =>
  getValueAt(values, name) as VariableValue | undefined;

/** Returns a factory for each object's variable resolver. `sources` is keyed by `getObjectKey`. */
export function createResolverFactory(
  { variables, defaults }: { variables: Record<string, string>; defaults: Record<string, string> },
  sources: Record<string, VariableSource>,
): (side: ReleaseSide, subject: Subject) => VariableResolver {
  const all = Object.values(sources);
  const sharedValueCache = new Map<string, VariableValue | undefined>();

  /** The value that the other objects of an instance agree on. Objects of the same kind take precedence. */
  const findSharedValue = (
    name: string,
    field: 'values' | 'defaulted',
    { kind, nameValues }: Subject,
  ): VariableValue | undefined => {
    const cacheKey = JSON.stringify([name, field, kind, nameValues]);
    if (sharedValueCache.has(cacheKey)) return sharedValueCache.get(cacheKey);
    const instance = Object.entries(nameValues);
    const related = all.filter(
      (source) =>
        Object.hasOwn(source[field], name) &&
        (source.kind !== 'Secret' || kind === 'Secret') &&
        instance.every(([variable, value]) => (getVariable(source.nameValues, variable) ?? value) === value),
    );
    const sameKind = related.filter((source) => source.kind === kind);
    const [value, ...rest] = (sameKind.length > 0 ? sameKind : related).map((source) =>
      getVariable(source[field], name),
    );
    sharedValueCache.set(
      cacheKey,
      rest.every((other) => String(other) === String(value)) ? value : undefined,
    );
    return sharedValueCache.get(cacheKey);
  };

  return (side, subject) => {
    const objectSource = sources[subject.key ?? ''];
    const isLiteral = (name: string): boolean => objectSource?.literal.includes(name) ?? false;
    return {
      isLiteral,
      getFallback: (name) =>
        getVariable(objectSource?.defaulted, name) ?? findSharedValue(name, 'defaulted', subject),
      get(name, inProse) {
        if (isLiteral(name) && inProse) return undefined;
        const configured = getVariable(variables, name);
        const fixed = getVariable(subject.nameValues, name) ?? (side === 'next' ? configured : undefined);
        const objectValue =
          fixed ??
          getVariable(objectSource?.values, name) ??
          (side === 'base' ? getVariable(objectSource?.defaulted, name) : undefined);
        if (objectValue !== undefined || isLiteral(name)) return objectValue;
        return (
          (inProse ? undefined : findSharedValue(name, 'values', subject)) ??
          configured ??
          getVariable(defaults, name)
        );
      },
    };
  };
}
