import { renderTable } from '#presentation';
import { connectToHub } from '../hub-client.js';
import { printOutput, printWarning, type OutputOptions } from '../output.js';
import type { ExportOptions } from './export.js';

export async function listReleases(product: string, options: OutputOptions & ExportOptions): Promise<void> {
  const hub = connectToHub();
  const { warnings = [], ...releaseList } = await hub.listReleases(product);
  for (const warning of warnings) printWarning(warning);
  if (options.export !== undefined || options.range !== undefined) {
    return (await import('./export.js')).exportReleases(hub, product, releaseList.items, options);
  }

  const { items, channels = {}, setAside: excluded = [] } = releaseList;
  const channelEntries = Object.entries(channels);
  const formatChannels = (version: string): string =>
    channelEntries.flatMap(([name, head]) => (head === version ? [name] : [])).join(',');
  await printOutput(options, releaseList, () => {
    const isWide = options.output === 'wide';
    if (excluded.length > 0 && !isWide)
      printWarning(`${excluded.length} of the source's names are not releases. "-o wide" shows the reasons.`);
    const rows = [
      ['VERSION', 'STATUS', 'CHANNELS'],
      ...items.map(({ version, status }) => [version, status, formatChannels(version)]),
    ];
    const lines = renderTable(rows.map((row) => (channelEntries.length > 0 ? row : row.slice(0, 2))));
    if (excluded.length === 0 || !isWide) return lines;
    return [
      ...lines,
      '',
      ...renderTable([['EXCLUDED', 'REASON'], ...excluded.map(({ name, reason }) => [name, reason])]),
    ];
  });
}
