import type { ExecutableName } from '#model';
import { findKustomize } from '#releases';
import { runSubprocess } from '#runtime/subprocess';

/** Each probe rejects if its executable is unusable, by the same check that precedes its use. */
const PROBES: Record<ExecutableName, () => Promise<unknown>> = {
  helm: async () => (await import('#drivers/helm')).findHelm(),
  kustomize: findKustomize,
  git: () => runSubprocess('git', ['--version'], { env: process.env }),
};

export async function findMissingExecutables(): Promise<ExecutableName[]> {
  const probeResults = Object.entries(PROBES).map(([name, probe]) =>
    probe().then(
      () => [],
      () => [name as ExecutableName],
    ),
  );
  return (await Promise.all(probeResults)).flat();
}
