import { Environment, EvaluationError } from '@marcbachmann/cel-js';
import { LRUCache } from 'lru-cache';
import { decodeBigInteger } from '#objects';
import { CheckEvaluationError, type CheckVariables } from './context.js';

const STRING_MAP_TYPE = 'map<string, string>';
const baseEnvironment = new Environment({ enableOptionalTypes: true, homogeneousAggregateLiterals: false })
  .registerVariable({
    name: 'cluster',
    schema: { name: 'string', labels: STRING_MAP_TYPE, variables: STRING_MAP_TYPE },
  })
  .registerVariable('version', 'string');
const objectEnvironment = baseEnvironment.clone().registerVariable('object', 'map<string, dyn>');
const listEnvironment = baseEnvironment.clone().registerVariable('objects', 'list<dyn>');

export interface CompiledCelExpression {
  /** True if the expression references `objects`, and so needs the entire list. */
  usesList: boolean;
  evaluate(input: unknown, subject: CheckVariables): boolean;
}

const expressionCache = new LRUCache<string, CompiledCelExpression>({ max: 1000 });

export function getCompiledExpression(source: string): CompiledCelExpression {
  const expression = expressionCache.get(source) ?? compileExpression(source);
  expressionCache.set(source, expression);
  return expression;
}

function compileExpression(source: string): CompiledCelExpression {
  const usesList = objectEnvironment.check(source).error?.summary === 'Unknown variable: objects';
  const environment = usesList ? listEnvironment : objectEnvironment;
  const { error, type } = environment.check(source);
  if (error) {
    throw new CheckEvaluationError(
      `the expression is not valid: ${error.summary}. It may use cluster, version, and either object or objects`,
    );
  }
  if (type !== 'bool' && type !== 'dyn')
    throw new CheckEvaluationError(`the expression returns ${type}, not true or false`);

  const evaluate = environment.parse(source);
  return {
    usesList,
    evaluate(input, { cluster: { name, labels, variables }, version }) {
      let result: unknown;
      try {
        const cluster = { name, labels, variables };
        result = evaluate({ [usesList ? 'objects' : 'object']: withIntegers(input), cluster, version });
      } catch (failure) {
        throw new CheckEvaluationError(describeCelError(failure, source));
      }
      if (typeof result === 'boolean') return result;
      throw new CheckEvaluationError('the expression returned something other than true or false');
    },
  };
}

/** Quotes the expression, not the library's message, which may quote a Secret. */
function describeCelError(error: unknown, source: string): string {
  if (!(error instanceof EvaluationError)) return 'the expression failed';
  const snippet = source.slice(error.range?.start, error.range?.end);
  return error.code === 'no_such_key'
    ? `there is no field "${snippet}"; test for it with has(), or use .?field.orValue(default)`
    : `${error.code.replaceAll('_', ' ')} at "${snippet}"`;
}

/** As in Kubernetes' own CEL, a whole number is an int, so that `replicas - 1` works. */
function withIntegers(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withIntegers);
  if (typeof value === 'object' && value !== null) {
    return new Map(Object.entries(value).map(([key, field]) => [key, withIntegers(field)]));
  }
  return Number.isSafeInteger(value) ? BigInt(value as number) : (decodeBigInteger(value) ?? value);
}
