import { ApiError, isServerUnavailable, type ResourceQuery } from '#kube';
import type { CelCheck } from '#model';
import { getDisplayName, type KubeObject } from '#objects';
import { CheckEvaluationError, type CheckContext, type CheckFailureReason } from './context.js';
import { getCompiledExpression } from './cel-expression.js';
import { fillName, createPlaceholderResolver, type PlaceholderResolver } from './placeholders.js';

const MAX_LIST_LENGTH = 10_000;

export function buildResourceQuery(check: CelCheck, values: PlaceholderResolver): ResourceQuery {
  const { apiVersion, kind } = check;
  const [namespace, name, labelSelector] = [check.namespace, check.name, check.labelSelector].map(
    (template) => template && fillName(template, values),
  );
  return { apiVersion, kind, namespace, name, labelSelector };
}

export async function evaluateCel(check: CelCheck, context: CheckContext): Promise<CheckFailureReason> {
  const { usesList, evaluate: evaluateExpression } = getCompiledExpression(check.expression);
  const objects: KubeObject[] = [];
  for await (const object of listMatchingObjects(check, context)) {
    if (!usesList) {
      if (!evaluateForObject(object, () => evaluateExpression(object, context)))
        return `the expression is false for ${getDisplayName(object)}`;
    } else if (objects.push(object) > MAX_LIST_LENGTH) {
      throw new CheckEvaluationError(
        `objects would have more than ${MAX_LIST_LENGTH} items; narrow the query, or use object`,
      );
    }
  }
  return usesList && !evaluateExpression(objects, context)
    ? `the expression is false for the ${objects.length} found`
    : undefined;
}

async function* listMatchingObjects(check: CelCheck, context: CheckContext): AsyncIterable<KubeObject> {
  let found = false;
  try {
    for await (const { items } of context.reader.listPages(
      buildResourceQuery(check, createPlaceholderResolver(context)),
      {
        signal: context.signal,
      },
    )) {
      found ||= items.length > 0;
      yield* items;
    }
  } catch (error) {
    // An API server outage is not a check failure: the task is retried until `hopTimeout`.
    throw error instanceof ApiError && !isServerUnavailable(error) ? toEvaluationError(error, check) : error;
  }
  if (!found && !check.allowEmpty) {
    throw new CheckEvaluationError(`no ${check.kind} was found; set allowEmpty to accept an empty list`);
  }
}

function toEvaluationError({ status }: ApiError, { apiVersion, kind }: CelCheck): CheckEvaluationError {
  if (status === 404) return new CheckEvaluationError(`the cluster does not serve ${kind} in ${apiVersion}`);
  if (status === 403)
    return new CheckEvaluationError(`the Cluster's credential may not list ${kind}; grant that permission`);
  return new CheckEvaluationError(
    `the API server returned HTTP ${status} for a list of ${kind}`,
    status >= 500 || status === 429,
  );
}

function evaluateForObject(object: KubeObject, evaluate: () => boolean): boolean {
  try {
    return evaluate();
  } catch (error) {
    throw error instanceof CheckEvaluationError
      ? new CheckEvaluationError(`in ${getDisplayName(object)}, ${error.message}`)
      : error;
  }
}
