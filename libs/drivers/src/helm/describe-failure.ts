import { type ApplyContext, EarlyExit, requireHealthy, isJob } from '#apply';
import type { ExecuteResult } from '../driver.js';
import type { HelmChange } from './prepare.js';
import type { HelmError } from './run-helm.js';

/** Helm's message may quote values, so it goes in `detail`. A failed hook is named, with its pod's last log lines. */
export async function describeFailure(
  context: ApplyContext,
  { release }: HelmChange,
  command: string,
  error: HelmError,
): Promise<ExecuteResult> {
  const reason = `helm ${command} of ${release.namespace}/${release.name} failed`;
  const [, namespace, name] = /\bJob\/([^/\s]+)\/([^/\s]+) not ready/.exec(error.message) ?? [];
  const hook =
    name &&
    (await context.reader.get({ apiVersion: 'batch/v1', kind: 'Job', metadata: { name, namespace } }));
  const result = await requireHealthy({ ...context, timeout: 1000 }, [hook || []].flat().filter(isJob)).catch(
    (thrown: unknown) => (thrown instanceof EarlyExit ? thrown.progress : undefined),
  );
  if (result?.state !== 'failed')
    return {
      state: 'failed',
      reason: `${reason}${name ? ` at the hook Job/${name}` : ''}.`,
      detail: error.message,
    };
  return { ...result, reason: `${reason} at a hook. ${result.reason}` };
}
