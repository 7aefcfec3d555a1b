import { availableParallelism } from 'node:os';
import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { listDefinedTypes } from '#apply';
import { ApiError, type KubeReader } from '#kube';
import { type Part, RefusalError } from '#model';
import {
  getContainers,
  type KubeObject,
  matchesObject,
  parseImage,
  getRecordsAt,
  type ObjectTemplate,
} from '#objects';
import { type Chart, type ChartLoader, isSameVersion, loadChart } from './chart.js';
import { type ChartObjects, parseTemplateOutput, type ReleaseName } from './manifest.js';
import { getJson, createReadOnlyHandler } from './api-proxy.js';
import { HelmError, type HelmCommand, runHelm } from './run-helm.js';
import { withSources } from './sources.js';
import type { HelmValues } from './release-storage.js';

const RENDER_TIMEOUT_MS = 120_000;
const limit = pLimit(2 * availableParallelism());

export interface ChartRenderOptions {
  chart: Chart;
  release: ReleaseName;
  values: HelmValues;
  isUpgrade: boolean;
}

function runHelmTemplate(
  invocation: Pick<HelmCommand, 'release' | 'chart' | 'values' | 'cluster'>,
  flags: string[],
): Promise<ChartObjects> {
  const allFlags = ['--include-crds', '--skip-tests', ...flags];
  return limit(async () =>
    parseTemplateOutput(
      await runHelm({ ...invocation, command: 'template', flags: allFlags, timeoutMs: RENDER_TIMEOUT_MS }),
    ),
  );
}

/** Renders the chart as Helm will on this cluster, with its capabilities and `lookup` results. */
export async function renderChart(
  reader: KubeReader,
  { isUpgrade, ...rendering }: ChartRenderOptions,
): Promise<ChartObjects> {
  const invocation = { ...rendering, cluster: createReadOnlyHandler(reader) };
  const mode = isUpgrade ? ['--is-upgrade'] : [];
  try {
    const flags = ['--dry-run=server', '--disable-openapi-validation', '--take-ownership'];
    return await runHelmTemplate(invocation, [...mode, ...flags]).catch(async (error: unknown) => {
      if (!(error instanceof HelmError && error.message.includes('no matches for kind'))) throw error;
      // With a server, Helm prints nothing unless every kind is served, and the hop's CRDs do not exist yet.
      const offline = [...mode, `--kube-version=${await reader.getServerVersion()}`];
      const served = await fetchApiVersionFlags(reader);
      const { standaloneCrds } = await runHelmTemplate(invocation, [...offline, ...served]);
      const pendingTypes = listDefinedTypes(standaloneCrds).flatMap((type) => [
        type,
        type.replace(/\/[^/]+$/, ''),
      ]);
      return runHelmTemplate(invocation, [
        ...offline,
        ...served,
        ...pendingTypes.map((type) => `--api-versions=${type}`),
      ]);
    });
  } catch (error) {
    throw toRenderRefusal(rendering, error);
  }
}

/** As `.Capabilities.APIVersions` lists them: each group version, alone and with each of its kinds. */
async function fetchApiVersionFlags(reader: KubeReader): Promise<string[]> {
  const accept = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json';
  const discovery = await getJson(reader, { path: '/apis', accept });
  const aggregated = getRecordsAt(discovery, 'items').flatMap((group) =>
    getRecordsAt(group, 'versions').flatMap((entry) => {
      const apiVersion = `${(group.metadata as { name: string }).name}/${entry.version}`;
      const kinds = getRecordsAt(entry, 'resources').map(
        ({ responseKind }) => (responseKind as { kind?: string })?.kind,
      );
      return [apiVersion, ...kinds.filter(Boolean).map((kind) => `${apiVersion}/${kind}`)];
    }),
  );
  // Before Kubernetes 1.30 the server lists only the group versions.
  const legacy = getRecordsAt(discovery, 'groups').flatMap((group) =>
    getRecordsAt(group, 'versions').map(({ groupVersion }) => groupVersion),
  );
  return [...aggregated, ...legacy].map((type) => `--api-versions=${type}`);
}

/** Redacts `values`: Helm may quote them, and a refusal is visible to users who may not read them. */
function toRenderRefusal(
  { chart, values }: Pick<ChartRenderOptions, 'chart' | 'values'>,
  error: unknown,
): unknown {
  if (!(error instanceof HelmError)) return error;
  const cause = redactValues(error.message, values).replace(/\.$/, '');
  const subject = `Helm cannot render ${chart.name} ${chart.version}: ${cause}.`;
  if (cause.includes('requires kubeVersion'))
    return new RefusalError({
      code: 'incompatible',
      message: `${subject} Choose a release that supports this cluster.`,
    });
  if (cause.includes('is forbidden'))
    return new RefusalError({
      code: 'forbidden',
      message: `${subject} Grant that to the cluster's credential.`,
    });
  const remedy = cause.includes('missing in charts/')
    ? 'Run `helm dependency build` in the chart, and apply the Product again.'
    : "Set the value in the Product's `helm.values`, where null unsets one, or `skip` this release.";
  return new RefusalError({ code: 'invalid-object', message: `${subject} ${remedy}` });
}

function redactValues(message: string, value: unknown): string {
  if (typeof value === 'string') return value.length < 6 ? message : message.replaceAll(value, '(a value)');
  return typeof value === 'object' && value
    ? Object.values(value).reduce<string>(redactValues, message)
    : message;
}

const publishedCache = new LRUCache<string, Promise<ObjectTemplate[]>>({ max: 64 });

/** Renders the chart with `helm.manifestValues`, which yields the manifests that its project publishes. */
export async function renderPublished(
  charts: ChartLoader,
  { part, version }: { part: Part; version: string },
  release: ReleaseName,
): Promise<ObjectTemplate[]> {
  const values = part.helm?.manifestValues ?? {};
  const key = JSON.stringify([await charts.digest(part, version), version, release, values, part.ignore]);
  const render = async (): Promise<ObjectTemplate[]> => {
    const chart = await loadChart(charts, part, version);
    const rejectRequest = (): never => {
      throw new ApiError(403, { message: 'Cluster access is disabled for this rendering.' });
    };
    const { managed, standaloneCrds, sourcePaths } = await runHelmTemplate(
      { chart, release, values, cluster: rejectRequest },
      [],
    ).catch((error: unknown) => {
      throw toRenderRefusal({ chart, values }, error);
    });
    return withSources(toObjectTemplates(part, [...standaloneCrds, ...managed], version), sourcePaths, chart);
  };
  const rendering = publishedCache.get(key) ?? render();
  publishedCache.set(key, rendering);
  rendering.catch(() => publishedCache.delete(key));
  return rendering;
}

export function isIgnored({ ignore = [] }: Part, object: KubeObject): boolean {
  return ignore.some((pattern) => matchesObject(pattern, object));
}

/** Helm has expanded all templates, so any remaining placeholder is literal text. */
export function toObjectTemplates(part: Part, objects: KubeObject[], version = ''): ObjectTemplate[] {
  return objects
    .filter((object) => !isIgnored(part, object))
    .map((object) => ({
      object,
      versioned: getContainers(object)
        .filter(({ image = '' }) => isSameVersion(parseImage(image).tag ?? '', version))
        .map(({ name }) => name),
      open: false,
      envsubst: false,
      bare: new Set(),
    }));
}
