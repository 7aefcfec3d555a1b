import { ignoreStatus } from '#kube';
import { formatDuration } from '#model';
import {
  getDisplayName,
  isCaBundle,
  isCrd,
  type KubeObject,
  type ObjectIdentity,
  getRecordsAt,
  getValueAt,
} from '#objects';
import { mapConcurrently } from '../collections.js';
import { EarlyExit } from './early-exit.js';
import type { ApplyContext } from './context.js';

const CA_SOURCES = {
  'cert-manager.io/inject-ca-from': { apiVersion: 'cert-manager.io/v1', kind: 'Certificate' },
  'cert-manager.io/inject-ca-from-secret': { apiVersion: 'v1', kind: 'Secret' },
};

/** The Certificate or Secret that the object's cert-manager annotation names as its CA source. */
function findCaSource({ metadata }: KubeObject): ObjectIdentity | undefined {
  for (const [annotation, type] of Object.entries(CA_SOURCES)) {
    const [namespace, name] = metadata.annotations?.[annotation]?.split('/') ?? [];
    if (namespace && name) return { ...type, metadata: { namespace, name } };
  }
  return undefined;
}

function isMissingCaBundle(object: KubeObject): boolean {
  const hooks = isCrd(object)
    ? [getValueAt(object, 'spec', 'conversion', 'webhook') ?? []].flat()
    : getRecordsAt(object, 'webhooks');
  return hooks.some((hook) => !isCaBundle(getValueAt(hook, 'clientConfig', 'caBundle')));
}

/** Waits for cert-manager to inject `caBundle`. Until then, API server calls to these webhooks fail. */
export async function waitForCaInjection(io: ApplyContext, written: KubeObject[]): Promise<void> {
  await mapConcurrently(written.filter(isMissingCaBundle), async (object) => {
    const caSource = findCaSource(object);
    const options = { metadataOnly: true, signal: io.signal };
    // A missing source is created by a later part or by Helm's run, which a wait here would block.
    if (!caSource || !(await io.reader.get(caSource, options).catch(ignoreStatus(403)))) return;
    const { apiVersion, kind, metadata } = object;
    io.report(`Waiting for the CA of ${getDisplayName(object)}`);
    const injected = await io.reader.until(
      [{ apiVersion, kind, name: metadata.name }],
      ([found]) => (found?.some(isMissingCaBundle) ? undefined : true),
      { timeout: io.timeout, signal: io.signal },
    );
    if (injected) return;
    const reason = `${getDisplayName(object)} has no CA after ${formatDuration(io.timeout)}. Check that cert-manager's cainjector runs.`;
    throw new EarlyExit({ state: 'failed', reason });
  });
}
