import { runChecks, validateChecks } from '#checks';
import { checkSchema } from '#model';

export const SECRET = 's3cret-t0ken';

/** Validates one check as the hub would, runs it, and returns its reason or "passed". */
export async function runSingleCheck(fields, { variables = {}, ...context } = {}) {
  const checks = [checkSchema.parse({ name: 'c', ...fields })];
  validateChecks(checks);
  const failure = await runChecks(checks, {
    cluster: { name: 'eu-1', labels: { region: 'eu' }, variables: { token: SECRET, ...variables } },
    version: 'v1.2.3+k3s1',
    signal: new AbortController().signal,
    ...context,
  });
  return failure?.reason ?? 'passed';
}
