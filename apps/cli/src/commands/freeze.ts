import { HubError } from '#client';
import { buildFreezeWindow } from '#model/core';
import {
  formatCount,
  createFreezeNameError,
  toFlagError,
  requireFreeze,
  parseSelectorFlags,
  type SelectorOptions,
} from '#presentation';
import { connectToHub } from '../hub-client.js';
import { printOutput, printWarning, type OutputOptions } from '../output.js';

export async function createFreeze(
  name: string,
  options: OutputOptions & SelectorOptions & { reason?: string; allowEmpty?: true },
): Promise<void> {
  const clusterSelector = parseSelectorFlags(options);
  const hub = connectToHub();
  const window = buildFreezeWindow(name, clusterSelector, options.reason, options.allowEmpty);
  // Create, not replace: the name may belong to a maintenance window or a wider freeze.
  const { result } = await hub.create(window).catch((error: unknown) => {
    if (!(error instanceof HubError && error.status === 409))
      throw toFlagError(error, { name: 'the name', clusterSelector: '-l' });
    throw createFreezeNameError(name);
  });
  const selected = clusterSelector && (await hub.list('Cluster', clusterSelector)).length;
  if (selected === 0)
    printWarning(`warning: no cluster matches "${clusterSelector}", so this freeze blocks nothing yet.`);
  const scope = typeof selected === 'number' ? formatCount(selected, 'cluster') : 'any cluster';
  await printOutput(options, { kind: 'Window', name, result }, () => [
    `Frozen: no hop starts on ${scope}; running hops finish. Lift it with: fleetstep unfreeze ${name}`,
  ]);
}

export async function deleteFreeze(name: string, options: OutputOptions): Promise<void> {
  const hub = connectToHub();
  requireFreeze(await hub.get('Window', name));
  await hub.delete('Window', name);
  await printOutput(options, { kind: 'Window', name, result: 'deleted' }, () => [
    `Freeze ${name} is lifted.`,
  ]);
}
