import type { DiagnosticResult, Part, ExecutableName, ResolvedProduct, WorkerStatus } from '#model';
import { getCapacityError, type RedisStats, type Store } from '#store';

/** Windows, soaks and token expiry use each process's local clock. */
const MAX_CLOCK_SKEW_MS = 5000;

const EXECUTABLES: Record<ExecutableName, { install: string; isNeededBy(part: Part): boolean }> = {
  helm: { install: 'Helm 4', isNeededBy: ({ helm }) => helm !== undefined },
  kustomize: {
    install: 'kustomize or kubectl',
    isNeededBy: ({ kustomize, patches = [] }) => kustomize !== undefined || patches.length > 0,
  },
  git: { install: 'git', isNeededBy: ({ source }) => source.git !== undefined },
};

/** Checks Redis, the workers and their executables. */
export async function diagnoseHub(store: Store): Promise<DiagnosticResult[]> {
  const requestedAt = Date.now();
  const [stats, { responses, unresponsiveCount }, products] = await Promise.all([
    store.redisHealth.getStats(),
    store.workerStatus.requestStatuses<WorkerStatus>(),
    store.products.getAll(),
  ]);
  const resolved = [...products.values.values()].map((product) => product.resolved);
  return [
    ...diagnoseStore(stats),
    ...diagnoseWorkers(responses, unresponsiveCount, [requestedAt, Date.now()]),
    ...(responses.length > 0 ? diagnoseExecutables(responses, resolved) : []),
  ];
}

function diagnoseStore(stats: RedisStats): DiagnosticResult[] {
  const { server, usedMemory, maxMemory, replicas, appendOnly } = stats;
  const formatSize = (bytes: number): string => `${Math.ceil(bytes / 2 ** 20)} MiB`;
  const summary = `${server}, ${formatSize(usedMemory)}${maxMemory ? ` of ${formatSize(maxMemory)}` : ''} in use`;
  const capacityError = getCapacityError(stats);
  return buildResults('store', [
    capacityError ? ['problem', `${summary}. No hop starts. ${capacityError}.`] : ['ok', summary],
    !appendOnly &&
      replicas === 0 && [
        'warning',
        'A crash of Redis may lose the rollback records of a hop. Set appendonly yes and appendfsync always.',
      ],
  ]);
}

function diagnoseWorkers(
  workers: WorkerStatus[],
  unresponsiveCount: number,
  [from, until]: [number, number],
): DiagnosticResult[] {
  const skewedWorkers = workers.filter(
    ({ now }) => now < from - MAX_CLOCK_SKEW_MS || now > until + MAX_CLOCK_SKEW_MS,
  );
  return buildResults('workers', [
    workers.length > 0 && ['ok', formatNames(workers)],
    workers.length + unresponsiveCount === 0 && [
      'problem',
      'None runs, so nothing is planned or upgraded. Start "fleetstep worker", or a hub without --no-worker.',
    ],
    unresponsiveCount > 0 && [
      'problem',
      `${unresponsiveCount} did not respond. Check the workers' logs, and restart any that hangs.`,
    ],
    skewedWorkers.length > 0 && [
      'problem',
      `The clock of ${formatNames(skewedWorkers)} differs from the hub's. Synchronize both with NTP.`,
    ],
  ]);
}

function diagnoseExecutables(workers: WorkerStatus[], products: ResolvedProduct[]): DiagnosticResult[] {
  return Object.entries(EXECUTABLES).map(([subject, { install, isNeededBy }]): DiagnosticResult => {
    const affectedWorkers = workers.filter(({ lacks }) => lacks.includes(subject as ExecutableName));
    if (affectedWorkers.length === 0) return { subject, state: 'ok', message: 'Every worker has it' };
    const dependentProducts = products.filter(({ parts }) => parts.some(isNeededBy));
    return dependentProducts.length > 0
      ? {
          subject,
          state: 'problem',
          message: `Needed by ${formatNames(dependentProducts)}. Install ${install} on ${formatNames(affectedWorkers)}.`,
        }
      : {
          subject,
          state: 'ok',
          message: `Missing on ${formatNames(affectedWorkers)}; no Product requires it`,
        };
  });
}

function buildResults(
  subject: string,
  results: (false | [DiagnosticResult['state'], string])[],
): DiagnosticResult[] {
  return results.flatMap((result) => (result ? { subject, state: result[0], message: result[1] } : []));
}

function formatNames(items: { name: string }[]): string {
  return items
    .map(({ name }) => name)
    .sort()
    .join(', ');
}
