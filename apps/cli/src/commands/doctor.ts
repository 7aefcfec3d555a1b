import type { DiagnosticResult } from '#model';
import { groupBy } from '#model/core';
import {
  formatCount,
  formatNames,
  parseSelectorFlags,
  renderTable,
  type SelectorOptions,
} from '#presentation';
import { connectToHub } from '../hub-client.js';
import { EXIT } from '../exit-codes.js';
import { printOutput, type OutputOptions } from '../output.js';
import { flattenClusterResults } from '../render/cluster-results.js';

type Row = DiagnosticResult & { cluster?: string };

const SEVERITY_ORDER = ['problem', 'warning', 'ok'];

export async function runDoctor(options: OutputOptions & SelectorOptions): Promise<number> {
  const selector = parseSelectorFlags(options);
  const hub = connectToHub();
  const hubResults = await hub.diagnoseHub();
  const hasWorker = hubResults.some(({ subject, state }) => subject === 'workers' && state === 'ok');
  const results = hasWorker ? await hub.diagnoseClusters(selector) : undefined;
  const { items: clusterResults, faults } = flattenClusterResults(results ?? []);
  const items: Row[] = [
    ...hubResults,
    ...faults.map(({ cluster, reason }): Row => ({
      cluster,
      subject: 'connection',
      state: 'problem',
      message: reason,
    })),
    ...clusterResults.sort((a, b) => SEVERITY_ORDER.indexOf(a.state) - SEVERITY_ORDER.indexOf(b.state)),
  ];
  if (!results?.length) {
    const noClusterMessage = selector
      ? 'The selector matches none.'
      : 'None is registered. Add one with "fleetstep cluster add".';
    items.push({
      subject: 'clusters',
      state: 'warning',
      message: results ? noClusterMessage : 'Only a worker can check them.',
    });
  }
  const problemCount = items.filter(({ state }) => state === 'problem').length;
  await printOutput(options, { items }, () => [
    ...renderTable([['STATE', 'SUBJECT', 'MESSAGE'], ...buildRows(items, options.output === 'wide')]),
    '',
    problemCount > 0 ? `Found ${formatCount(problemCount, 'problem')}.` : 'Found no problem.',
  ]);
  return problemCount > 0 ? EXIT.failed : EXIT.done;
}

/** Clusters with the same result share a row. */
function buildRows(items: Row[], wide: boolean): string[][] {
  return groupBy(items, ({ subject, message }) => `${subject} ${message}`).map((group) => {
    const [{ state, subject, message }] = group;
    const clusters = formatNames(
      group.flatMap(({ cluster }) => cluster ?? []),
      wide,
    );
    return [state, subject, clusters ? `${clusters}: ${message}` : message];
  });
}
