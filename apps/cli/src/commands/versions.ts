import { isAbsent, parseSelectorFlags, type SelectorOptions } from '#presentation';
import { connectToHub } from '../hub-client.js';
import { printOutput, printWarning, type OutputOptions } from '../output.js';
import { renderVersionTable } from '../render/tables.js';

export async function listVersions(
  product: string | undefined,
  options: OutputOptions & SelectorOptions & { refresh?: true },
): Promise<void> {
  const labelSelector = parseSelectorFlags(options);
  const items = await connectToHub().listVersions({ product, labelSelector, refresh: options.refresh });
  const wide = options.output === 'wide';
  // In a mixed fleet, most products are on few of the clusters.
  const visibleItems =
    product || wide || items.every(isAbsent) ? items : items.filter((item) => !isAbsent(item));
  await printOutput(options, { items }, () => {
    if (visibleItems.length > 0) return renderVersionTable(visibleItems, { wide, now: Date.now() });
    printWarning(
      'Nothing to show. This requires a Product, and a Cluster that matches the selector and has a role of its parts: see "fleetstep get products" and "get clusters".',
    );
    return [];
  });
}
