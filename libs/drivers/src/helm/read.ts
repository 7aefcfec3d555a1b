import { isDeepStrictEqual } from 'node:util';
import {
  indexByKey,
  type ManifestCheckpoint as ObjectsMemo,
  type ManifestState as ObjectsState,
  readState,
} from '#apply';
import type { KubeReader } from '#kube';
import { getPartKind, RefusalError } from '#model';
import { isCrd, type KubeObject } from '#objects';
import type { Hop, DriverContext } from '../driver.js';
import { type Chart, type ChartLoader, isSameVersion, loadChart } from './chart.js';
import { readLastApplied } from './last-applied.js';
import {
  toAppliedObjects,
  type ChartObjects,
  findSourcePaths,
  getCrdDirectoryObjects,
  readManifest,
  type ReleaseName,
  type SourcePaths,
} from './manifest.js';
import { renderChart, renderPublished, toObjectTemplates } from './render.js';
import { findBrokenTemplate, withSources } from './sources.js';
import {
  type HelmHistory,
  readHistory,
  isPending,
  type ReleaseRecord,
  readReleaseRecord,
  getReleaseName,
  type HelmRevision,
  type HelmValues,
} from './release-storage.js';
import { computeValues } from './values.js';

/** The key of the revision from which the first hop starts. The other keys are versions. */
const INSTALLED = 'installed';

export interface HelmCheckpoint {
  /** The revision deployed before the hop, and the latest revision at that time. Both are 0 for an install. */
  base: number;
  last: number;
  objects: ObjectsMemo;
}

export interface RenderedChart extends ChartObjects {
  chart: Chart;
  /** Whether Helm has already deployed a revision of this chart. */
  isDeployed: boolean;
}

export interface HelmState {
  release: ReleaseName;
  base: number;
  last: number;
  values: HelmValues;
  /** The key of the current release in `targets` and `objects.releases`. */
  currentKey: string;
  targets: ReadonlyMap<string, RenderedChart>;
  objects: ObjectsState;
}

/** Whether the latest revision is deployed, with `version` and `values`. */
export async function isTargetDeployed(
  reader: KubeReader,
  history: HelmHistory | undefined,
  { version, values }: { version: string; values: HelmValues },
): Promise<boolean> {
  if (history?.latest.status !== 'deployed') return false;
  const { chart, config = {} } = await readReleaseRecord(reader, history.latest);
  return isSameVersion(chart.metadata.version, version) && isDeepStrictEqual(config, values);
}

/** Only a pending revision of fleetstep's is known to be abandoned, because this worker now has the cluster's lease. */
export function assertNotBusy({ latest }: HelmHistory): void {
  if (latest.status !== 'uninstalling' && !isPending(latest)) return;
  if (latest.isWrittenByFleetstep) return;
  throw new RefusalError({
    code: 'busy',
    message: `The Helm release ${latest.namespace}/${latest.name} is ${latest.status}, and not by fleetstep. Wait for that Helm process to finish or, if it has crashed, run \`helm rollback ${latest.name} --namespace ${latest.namespace}\`.`,
  });
}

export async function readHelmState(
  charts: ChartLoader,
  driverContext: DriverContext,
  hops: Hop[],
  { history, checkpoint }: { history?: HelmHistory; checkpoint?: HelmCheckpoint },
): Promise<HelmState> {
  const { reader, part } = driverContext;
  if (history) assertNotBusy(history);
  const release = {
    name: getReleaseName(driverContext),
    namespace: history?.latest.namespace ?? part.namespace ?? 'default',
  };
  const base = hops[0]?.from === undefined ? undefined : getBaseRevision(release, history, checkpoint);
  const record = base && (await readReleaseRecord(reader, base));
  const values = computeValues(driverContext, record?.config);

  const sourcePaths = findSourcePaths(record?.manifest ?? '');

  const renderTarget = async ({ from, to }: Hop, index: number): Promise<[string, RenderedChart]> => {
    const chart = await loadChart(charts, part, to);
    if (record) assertSameChart(release, record, chart);
    const rendered = await renderChart(reader, {
      chart,
      release,
      values,
      isUpgrade: from !== undefined,
    }).catch((error: unknown) => {
      throw (error instanceof RefusalError && findBrokenTemplate(chart, sourcePaths)) || error;
    });
    const isDeployed = index === 0 && (await isTargetDeployed(reader, history, { version: to, values }));
    const separateCrds = await renderSeparateCrds(charts, driverContext, release, to, [
      ...rendered.standaloneCrds,
      ...rendered.managed,
    ]);
    const managed = await (isDeployed && history
      ? readManifest(reader, history.latest)
      : toAppliedObjects(reader, release, rendered.managed));
    const hooks = await toAppliedObjects(reader, release, rendered.hooks);
    return [
      to,
      {
        ...rendered,
        chart,
        isDeployed,
        managed,
        hooks,
        standaloneCrds: [...rendered.standaloneCrds, ...separateCrds],
      },
    ];
  };
  const targets = new Map(await Promise.all(hops.map(renderTarget)));

  const installed =
    base && record
      ? [...getCrdDirectoryObjects(record), ...(await readLastApplied(driverContext, history, base))]
      : [];
  const separateCrds = hops[0]?.base
    ? await renderSeparateCrds(charts, driverContext, release, hops[0].base, installed)
    : [];
  const objects = await readObjects(charts, driverContext, hops, {
    release,
    installed: [...separateCrds, ...installed],
    sourcePaths,
    targets,
    checkpoint: checkpoint?.objects,
  });
  // An uninstalled release may have kept its history.
  const last =
    checkpoint?.last ??
    (history ?? (await readHistory(reader, release.namespace, release.name)))?.latest.number ??
    0;
  return { release, base: base?.number ?? 0, last, values, currentKey: INSTALLED, targets, objects };
}

function getBaseRevision(
  { name, namespace }: ReleaseName,
  history?: HelmHistory,
  checkpoint?: HelmCheckpoint,
): HelmRevision {
  const base = checkpoint
    ? history?.revisions.find(({ number }) => number === checkpoint.base)
    : history?.current;
  if (base) return base;
  throw new RefusalError({
    code: 'not-installed',
    message: `The Helm release ${namespace}/${name} no longer has the revision from which this hop starts. Plan again.`,
  });
}

function assertSameChart({ name, namespace }: ReleaseName, { chart }: ReleaseRecord, next: Chart): void {
  if (chart.metadata.name === next.name) return;
  throw new RefusalError({
    code: 'conflict',
    message: `The Helm release ${namespace}/${name} is of the chart ${chart.metadata.name}, and the Product's is ${next.name}. Correct \`helm.release\` or \`source\`.`,
  });
}

/** If a release's values disable the chart's CRDs, they were applied from the published manifests. */
async function renderSeparateCrds(
  charts: ChartLoader,
  { part }: DriverContext,
  release: ReleaseName,
  version: string,
  chartObjects: KubeObject[],
): Promise<KubeObject[]> {
  if (!part.helm?.manifestValues || chartObjects.some(isCrd)) return [];
  const published = await renderPublished(charts, { part, version }, release);
  return published.map(({ object }) => object).filter(isCrd);
}

/** Reads the live objects as for manifests, with Helm's renderings as the releases. */
async function readObjects(
  charts: ChartLoader,
  driverContext: DriverContext,
  hops: Hop[],
  inputs: {
    release: ReleaseName;
    installed: KubeObject[];
    sourcePaths: SourcePaths;
    targets: Map<string, RenderedChart>;
    checkpoint?: ObjectsMemo;
  },
): Promise<ObjectsState> {
  const part = { ...driverContext.part, namespace: inputs.release.namespace };
  const render: ChartLoader['render'] = async (request) => {
    const target = inputs.targets.get(request.version);
    if (request.part !== part)
      return target && getPartKind(request.part) === 'manifests' ? charts.render(request) : [];
    const objects = target ? [...target.standaloneCrds, ...target.managed] : inputs.installed;
    return withSources(
      toObjectTemplates(part, [...indexByKey(objects).values()]),
      (target ?? inputs).sourcePaths,
      target?.chart,
    );
  };
  // With `from` equal to `to`, every CRD is read in full: Helm may have left one several releases behind.
  const fullReadHops = hops.map(({ from, to }) => ({ from: from && to, base: INSTALLED, to }));
  const checkpoint = inputs.checkpoint ?? { variables: undefined, moves: {}, replaced: [], tolerated: [] };
  return readState({ render }, { ...driverContext, part }, fullReadHops, checkpoint);
}
