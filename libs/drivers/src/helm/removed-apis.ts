import { type ApplyContext, mapConcurrently, isBuiltIn, getTypeKey } from '#apply';
import { indexBy } from '#model';
import type { KubeObject } from '#objects';
import { isRecordPath } from './write-interceptor.js';
import { parseSection, splitManifest } from './manifest.js';
import { getJson, type ProxyHandler } from './api-proxy.js';
import { readReleaseRecord, type HelmRevision, setStatus, withRecord } from './release-storage.js';

/**
 * Helm cannot upgrade from a revision whose manifest uses an API version that is no longer served, as after the hop's
 * CRD changes or a Kubernetes upgrade. So it receives that revision without those objects, and adopts them by their
 * ownership metadata. The stored revision keeps them for a rollback.
 */
export async function withRemovedApiFilter(
  context: ApplyContext,
  revision: HelmRevision | undefined,
  inner: ProxyHandler,
): Promise<ProxyHandler> {
  if (!revision) return inner;
  const { reader } = context;
  const record = await readReleaseRecord(reader, revision);
  const sections = splitManifest(record.manifest ?? '');
  const types = indexBy(sections.flatMap(parseSection), getTypeKey);
  const removedTypes = await mapConcurrently(types, async ([type, [object]]) =>
    (await reader.resource(object, { fresh: !isBuiltIn(object) })) ? [] : [type],
  );
  const hidden = new Set(removedTypes.flat());
  if (hidden.size === 0) return inner;

  const { name, namespace } = revision.secret.metadata;
  const collection = `/api/v1/namespaces/${namespace}/secrets`;
  const manifest = sections
    .filter((section) => !parseSection(section).some((object) => hidden.has(getTypeKey(object))))
    .join('');
  const filterRecord = (secret: KubeObject): Promise<KubeObject> | KubeObject =>
    secret.metadata.name === name ? withRecord(secret, { ...record, manifest }) : secret;

  return async (helmRequest, sendResponse) => {
    const { method, path, query, body, signal } = helmRequest;
    if (method === 'GET' && path === collection && String(query?.labelSelector).includes('owner=helm')) {
      const list = await getJson<{ items: KubeObject[] }>(reader, { path, query, signal });
      return { ...list, items: await Promise.all(list.items.map(filterRecord)) };
    }
    if (method !== 'PUT' || !isRecordPath(path) || !path.endsWith(`/${name}`))
      return inner(helmRequest, sendResponse);
    // In a superseded revision Helm changes only the status, which is also a label.
    const secret = await getJson<KubeObject>(reader, { path, signal });
    if (body?.includes('superseded'))
      await setStatus(context, { ...revision, secret }, { status: 'superseded' });
    return secret;
  };
}
