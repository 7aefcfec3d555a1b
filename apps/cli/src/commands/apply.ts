import pMap from 'p-map';
import type { HubClient } from '#client';
import {
  checkAutoUpgradeCoverage,
  checkWindowCoverage,
  getEmptyWindowError,
  groupBy,
  createSpecError,
  UserError,
  type ApplyResult,
  type Labels,
  type Rollout,
  type Warning,
} from '#model';
import { connectToHub } from '../hub-client.js';
import type { ReferencedFileLoader, ParsedResource } from '../files/referenced-files.js';
import { loadResources, throwIfErrors } from '../files/load.js';
import { packPath } from '../files/releases.js';
import { addErrorLocation } from '../files/resources.js';
import { isRolloutStarted } from '../rollout-lookup.js';
import { printOutput, getTextStream, printWarning, writeLines, type OutputOptions } from '../output.js';

interface Options extends OutputOptions {
  filename: string[];
  dryRun?: boolean;
}

type ResourceResult = ApplyResult & { kind: string; name: string };

const MAP_OPTIONS = { concurrency: 8 };

export async function applyResources(options: Options): Promise<void> {
  const { resources, content: fileLoader } = await loadResources(options.filename);
  for (const warning of fileLoader.warnings) printWarning(`warning: ${warning}`);
  const hub = connectToHub();
  const futureFleet = await getFutureFleet(hub, resources);
  const expected = await dryRunResources(hub, resources, futureFleet);
  for (const { code, message } of expected.flatMap(({ warnings = [] }) => warnings))
    printWarning(`warning: [${code}] ${message}`);
  const printResults = (outcomes: ResourceResult[], suffix = ''): void =>
    writeLines(
      getTextStream(options),
      outcomes.map(({ kind, name, result }) => `${kind.toLowerCase()}/${name} ${result}${suffix}`),
    );
  if (options.dryRun) {
    printResults(expected, ' (dry run)');
    return printOutput(options, { items: expected });
  }
  await uploadReleases(hub, fileLoader);
  const dryRunResults = new Map(resources.map((parsed, index) => [parsed, expected[index]]));
  const storeIfChanged = async (parsed: ParsedResource): Promise<ResourceResult> => {
    const outcome = dryRunResults.get(parsed);
    if (outcome?.result === 'unchanged') return outcome;
    return { ...(await storeResource(hub, parsed)), warnings: outcome?.warnings };
  };
  const items: ResourceResult[][] = [];
  for (const kindGroup of groupBy(resources, ({ resource }) => resource.kind)) {
    const done: ResourceResult[] = [];
    items.push(done);
    try {
      await pMap(
        kindGroup,
        async (parsed, index) => (done[index] = await storeIfChanged(parsed)),
        MAP_OPTIONS,
      );
    } finally {
      printResults(done.filter(Boolean));
    }
  }
  for (const { kind, name, result } of items.flat()) {
    if (kind === 'Rollout' && result === 'created')
      printWarning(`Follow it with: fleetstep rollout wait ${name}`);
  }
  return printOutput(options, { items: items.flat() });
}

/**
 * Returns the labels of every cluster after `resources` are applied, or `undefined` if they contain no
 * Cluster or no selector. Windows are stored before Clusters, so the hub cannot check their selectors against
 * the final fleet.
 */
async function getFutureFleet(hub: HubClient, resources: ParsedResource[]): Promise<Labels[] | undefined> {
  const clusters = resources.flatMap(({ resource }) => (resource.kind === 'Cluster' ? [resource] : []));
  const hasSelectors = resources.some(
    ({ resource }) => resource.kind === 'Window' || resource.kind === 'AutoUpgrade',
  );
  if (clusters.length === 0 || !hasSelectors) return undefined;
  const all = [...(await hub.list('Cluster')), ...clusters];
  return [...new Map(all.map(({ metadata }) => [metadata.name, metadata.labels ?? {}])).values()];
}

function checkSelectors({ resource }: ParsedResource, fleet: Labels[]): Warning[] {
  if (resource.kind === 'AutoUpgrade') return checkAutoUpgradeCoverage(resource, fleet);
  if (resource.kind !== 'Window') return [];
  const error = getEmptyWindowError(resource, fleet);
  if (error) throw createSpecError('clusterSelector', error);
  return checkWindowCoverage(resource, fleet);
}

/** Dry-runs every resource before any is stored, so that one invalid resource stops them all. */
async function dryRunResources(
  hub: HubClient,
  resources: ParsedResource[],
  futureFleet?: Labels[],
): Promise<ResourceResult[]> {
  const newProducts = new Set(
    resources.flatMap(({ resource }) => (resource.kind === 'Product' ? [resource.metadata.name] : [])),
  );
  const errors: string[] = [];
  const dryRunResource = async (parsed: ParsedResource, index: number): Promise<ResourceResult[]> => {
    const { resource, source } = parsed;
    try {
      const product = getProductName(parsed);
      if (product && !newProducts.has(product)) await hub.get('Product', product);
      const { result, warnings = futureFleet && checkSelectors(parsed, futureFleet) } =
        await (resource.kind === 'Rollout'
          ? dryRunRollout(hub, resource)
          : hub.put(resource, { dryRun: true, skipSelectorCheck: futureFleet && true }));
      return [
        {
          kind: resource.kind,
          name: resource.metadata.name,
          result,
          warnings: warnings?.length ? warnings : undefined,
        },
      ];
    } catch (error) {
      const locatedError = addErrorLocation(source, error);
      if (!(locatedError instanceof UserError)) throw locatedError;
      errors[index] = locatedError.message;
      return [];
    }
  };
  const outcomes = await pMap(resources, dryRunResource, MAP_OPTIONS);
  throwIfErrors(errors.filter(Boolean));
  return outcomes.flat();
}

function getProductName({ resource }: ParsedResource): string | undefined {
  if (resource.kind === 'Rollout') return resource.spec.product;
  return resource.kind === 'AutoUpgrade' ? resource.spec.rollout.product : undefined;
}

async function dryRunRollout(hub: HubClient, rollout: Rollout): Promise<ApplyResult> {
  return { result: (await isRolloutStarted(hub, rollout)) ? 'unchanged' : 'created' };
}

async function uploadReleases(hub: HubClient, { releases }: ReferencedFileLoader): Promise<void> {
  if (releases.size === 0) return;
  const missing = new Set(await hub.findMissingReleases([...releases.keys()]));
  await pMap(
    [...releases].filter(([digest]) => missing.has(digest)),
    async ([digest, directory]) => {
      const packed = packPath(directory);
      if (packed.digest !== digest)
        throw new UserError('conflict', `${directory} changed while it was read. Apply again.`);
      await hub.uploadRelease(digest, await packed.bundle());
    },
    { concurrency: 2 },
  );
}

async function storeResource(hub: HubClient, { resource, source }: ParsedResource): Promise<ResourceResult> {
  try {
    // The dry run has checked the selectors.
    const { result } = await (resource.kind === 'Rollout'
      ? hub.startRollout(resource)
      : hub.put(resource, { skipSelectorCheck: true }));
    return { kind: resource.kind, name: resource.metadata.name, result };
  } catch (error) {
    throw addErrorLocation(source, error);
  }
}
