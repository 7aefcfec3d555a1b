import { BlockedUrlError } from '#http';
import { parseDuration, parseSelector, UserError, type Check, type PrometheusCheck } from '#model';
import { buildResourceQuery } from './cel.js';
import { CheckEvaluationError } from './context.js';
import { getCompiledExpression } from './cel-expression.js';
import { fillUrl, hasPlaceholder } from './placeholders.js';
import { buildRequestTarget, type HttpEndpoint } from './http-request.js';

const MAX_TIMEOUT = '5m';
const CREDENTIAL_HEADER = /authorization|cookie|token|secret|password|api-?key/i;

/** Throws a `UserError` for a check that could not pass on any cluster, or that would expose a credential. */
export function validateChecks(checks: Check[] | undefined): void {
  for (const check of checks ?? []) {
    try {
      validateCheck(check);
    } catch (error) {
      if (!(
        error instanceof CheckEvaluationError ||
        error instanceof BlockedUrlError ||
        error instanceof UserError
      ))
        throw error;
      throw new UserError('invalid', `Check ${check.name}: ${error.message.replace(/\.$/, '')}.`);
    }
  }
}

function validateCheck({ cel, http, prometheus, timeout = MAX_TIMEOUT }: Check): void {
  if (parseDuration(timeout) === 0 || parseDuration(timeout) > parseDuration(MAX_TIMEOUT)) {
    throw new CheckEvaluationError(`timeout must be more than 0s and at most ${MAX_TIMEOUT}`);
  }
  if (cel) {
    getCompiledExpression(cel.expression);
    parseSelector(buildResourceQuery(cel, () => '1').labelSelector);
  }
  const endpoint = http ?? prometheus;
  if (endpoint) validateEndpoint(endpoint);
  if (prometheus) validateBounds(prometheus);
}

function validateEndpoint({ url, headers = {}, ca }: HttpEndpoint): void {
  // Substitutes dummy values: a base URL, and digits unless they would end a host name.
  const urlWithBase = url.trim().replace(/^\{\{[^{}]*\}\}/, 'http://base');
  const urlWithDigits = fillUrl(urlWithBase, () => '1');
  buildRequestTarget(
    {
      url: URL.canParse(urlWithDigits) ? urlWithDigits : urlWithBase.replace(/:\{\{[^{}]*\}\}/, ':1'),
      headers,
    },
    () => 'x',
  );

  for (const [name, value] of Object.entries(headers)) {
    if (CREDENTIAL_HEADER.test(name) && !hasPlaceholder(value)) {
      throw new CheckEvaluationError(
        `anyone who can read the Product could read the ${name} header; write {{token}} in it, and set token in each Cluster's variables, which are stored encrypted`,
      );
    }
  }
  if (ca && !ca.includes('-----BEGIN CERTIFICATE-----')) {
    throw new CheckEvaluationError('ca must be the text of a PEM certificate, not a path or base64');
  }
}

function validateBounds({ min, max }: PrometheusCheck): void {
  if (min === undefined && max === undefined)
    throw new CheckEvaluationError('set min, max or both for the query');
  if ((min ?? -Infinity) > (max ?? Infinity))
    throw new CheckEvaluationError('min is above max, so no value could pass');
}
