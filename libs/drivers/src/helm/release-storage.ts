import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import { mapConcurrently } from '#apply';
import { ignoreStatus, type KubeReader, type KubeWriter } from '#kube';
import { groupBy, LIMITS, RefusalError } from '#model';
import { getDisplayName, type KubeObject, parseJson, stringifyJson, getValueAt } from '#objects';
import type { DriverContext } from '../driver.js';

export type HelmValues = Record<string, unknown>;

/** The metadata of one Helm release Secret. */
export interface HelmRevision {
  name: string;
  namespace: string;
  number: number;
  status: string;
  /** Whether a Helm process of fleetstep's wrote it. */
  isWrittenByFleetstep: boolean;
  /** Without its data. */
  secret: KubeObject;
}

/** The content of a release Secret, in Helm 3 and 4 alike. */
export interface ReleaseRecord {
  chart: {
    metadata: { name: string; version: string; appVersion?: string };
    files?: { name: string; data: string }[] | null;
  };
  config?: HelmValues;
  manifest?: string;
  info: { status: string; description?: string };
  apply_method?: string;
}

export interface HelmHistory {
  /** Oldest first. */
  revisions: HelmRevision[];
  latest: HelmRevision;
  /** The revision from which Helm would upgrade. */
  current: HelmRevision;
}

export interface HelmRelease {
  name: string;
  namespace: string;
  revision: number;
  status: string;
  chart: string;
  version: string;
  appVersion?: string;
}

export const isPending = ({ status }: HelmRevision): boolean => status.startsWith('pending-');

export function getReleaseName({ part, product }: DriverContext): string {
  return part.helm?.release ?? product.name;
}

async function listHistories(reader: KubeReader, namespace?: string, name?: string): Promise<HelmHistory[]> {
  const labelSelector = name ? `owner=helm,name=${name}` : 'owner=helm';
  const query = { apiVersion: 'v1', kind: 'Secret', namespace, labelSelector, metadataOnly: true };
  const all = (await reader.listAll(query)).map(parseRevision).sort((a, b) => a.number - b.number);
  return groupBy(all, (revision) => `${revision.namespace}/${revision.name}`).map((revisions) => {
    const latest = revisions.at(-1) ?? revisions[0];
    const findLastRevision = (status: string): HelmRevision | undefined =>
      revisions.findLast((revision) => revision.status === status);
    return {
      revisions,
      latest,
      current: findLastRevision('deployed') ?? findLastRevision('superseded') ?? latest,
    };
  });
}

function parseRevision(secret: KubeObject): HelmRevision {
  const { namespace = '', labels = {}, managedFields = [] } = secret.metadata;
  const { name = '', version, status = '' } = labels;
  // Helm sets no field manager on its records, so the API server derives one from the proxy's user agent.
  const isWrittenByFleetstep = managedFields.some(
    ({ manager, fieldsV1 }) =>
      manager === 'fleetstep' && getValueAt(fieldsV1, 'f:metadata', 'f:labels', 'f:name'),
  );
  return { name, namespace, number: Number(version), status, isWrittenByFleetstep, secret };
}

export async function readHistory(
  reader: KubeReader,
  namespace: string,
  name: string,
): Promise<HelmHistory | undefined> {
  return (await listHistories(reader, namespace, name))[0];
}

const isInstalled = ({ latest }: HelmHistory): boolean => latest.status !== 'uninstalled';

/** The part's release: in its namespace, or else in the only other one that has a release of that name. */
export async function findRelease(driverContext: DriverContext): Promise<HelmHistory | undefined> {
  const { reader, part } = driverContext;
  const name = getReleaseName(driverContext);
  const inNamespace = part.namespace ? await readHistory(reader, part.namespace, name) : undefined;
  if (inNamespace && isInstalled(inNamespace)) return inNamespace;
  const inAllNamespaces = listHistories(reader, undefined, name);
  const found = (
    (await (part.namespace ? inAllNamespaces.catch(ignoreStatus(403)) : inAllNamespaces)) ?? []
  ).filter(isInstalled);
  if (found.length <= 1) return found[0];
  const namespaces = found.map(({ latest }) => latest.namespace).sort();
  throw new RefusalError({
    code: 'conflict',
    message: `There is a Helm release ${name} in several namespaces: ${namespaces.join(', ')}. Set the Product's \`namespace\` to the one to upgrade, and create a Product for each of the others.`,
  });
}

/** Every release that `helm list --all-namespaces` would show, with the chart that it runs. */
export async function listHelmReleases(reader: KubeReader): Promise<HelmRelease[]> {
  const releases = await mapConcurrently(
    (await listHistories(reader)).filter(isInstalled),
    async ({ latest, current }) => {
      const record = await readReleaseRecord(reader, current).catch((error: unknown) => {
        if (!(error instanceof RefusalError)) throw error;
      });
      if (!record) return [];
      const { name: chart, version, appVersion } = record.chart.metadata;
      const { name, namespace, number: revision, status } = latest;
      return [{ name, namespace, revision, status, chart, version, ...(appVersion && { appVersion }) }];
    },
  );
  return releases.flat();
}

const recordCache = new LRUCache<string, ReleaseRecord>({
  maxSize: 32 * 2 ** 20,
  ttl: 60_000,
  ttlAutopurge: true,
});

export async function readReleaseRecord(
  reader: KubeReader,
  { secret }: HelmRevision,
): Promise<ReleaseRecord> {
  const key = `${secret.metadata.uid}/${secret.metadata.resourceVersion}`;
  const cached = recordCache.get(key);
  if (cached) return cached;
  const text = await decodeRecord(secret, await reader.get(secret));
  const record = parseJson(text) as ReleaseRecord;
  recordCache.set(key, record, { size: text.length });
  return record;
}

export async function usesServerSideApply(
  reader: KubeReader,
  revision: HelmRevision | undefined,
): Promise<boolean> {
  return revision !== undefined && (await readReleaseRecord(reader, revision)).apply_method === 'ssa';
}

/** Helm stores base64 of gzip of JSON, and Kubernetes adds its own base64. */
async function decodeRecord(identity: KubeObject, secret: KubeObject | undefined): Promise<string> {
  const encoded = Buffer.from(String(getValueAt(secret, 'data', 'release') ?? ''), 'base64').toString();
  const json = await promisify(gunzip)(Buffer.from(encoded, 'base64'), {
    maxOutputLength: LIMITS.releaseBytes,
  }).catch(() => undefined);
  if (json?.length) return json.toString();
  throw new RefusalError({
    code: 'invalid-object',
    message: `${getDisplayName(identity)} contains no readable Helm release. Check it with \`helm status\`.`,
  });
}

/** Returns a copy of `secret` that contains `record`. */
export async function withRecord(secret: KubeObject, record: ReleaseRecord): Promise<KubeObject> {
  const encoded = (await promisify(gzip)(stringifyJson(record))).toString('base64');
  const labels = { ...secret.metadata.labels, status: record.info.status };
  return {
    ...secret,
    metadata: { ...secret.metadata, labels },
    data: { release: Buffer.from(encoded).toString('base64') },
  };
}

export async function setStatus(
  { reader, writer, signal }: { reader: KubeReader; writer: KubeWriter; signal: AbortSignal },
  revision: HelmRevision,
  info: ReleaseRecord['info'],
): Promise<void> {
  const record = await readReleaseRecord(reader, revision);
  const { metadata, data } = await withRecord(revision.secret, {
    ...record,
    info: { ...record.info, ...info },
  });
  await writer.patch(revision.secret, { metadata: { labels: metadata.labels }, data }, { signal });
}
