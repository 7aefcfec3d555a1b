import { isDeepStrictEqual } from 'node:util';
import {
  type ApplyContext,
  indexByKey,
  findRenames,
  isDataKind,
  type ImageRedirect,
  isApiService,
  isDeletedByHop,
  isWebhookConfiguration,
  type ObjectChange,
  type ObjectMap,
  type ObjectTransition,
  createConflictResolver,
  deleteObjects,
  type RevertedObject,
  revertFields,
  selectLaterFields,
  type WorkloadRename,
  writeObject,
} from '#apply';
import { type ProxiedWriteRequest, hasStatus, ignoreStatus } from '#kube';
import {
  diffObjects,
  findImmutableChanges,
  isCrd,
  getObjectKey,
  type KubeObject,
  type MergeResult,
  mergeObject,
  parseJson,
  getValueAt,
  toWritable,
} from '#objects';
import type { DriverContext } from '../driver.js';
import { getHookEvents, readManifest, type ReleaseName } from './manifest.js';
import { transferFieldOwnership, HOP_MANAGERS } from './field-ownership.js';
import { type HelmRequest, getJson, type ProxyHandler } from './api-proxy.js';
import { isIgnored } from './render.js';
import { usesServerSideApply, readHistory, isPending } from './release-storage.js';

export interface InterceptorOptions {
  driverContext: DriverContext;
  release: ReleaseName;
  /** The manifest of the revision that Helm replaces. */
  from: KubeObject[];
  /** Keys of dropped objects that stay because of `prefer: local`. */
  retainedKeys?: string[];
  /** Rewrites the images that an upgrade adds to the cluster's registry mirror. */
  redirect?: ImageRedirect;
  /** Set in a rollback: the transitions of the hop that is rolled back, by key. */
  rollbackTransitions?: ReadonlyMap<string, ObjectTransition>;
}

/** The revision that Helm is applying. */
interface PendingRevision {
  objects: ObjectMap;
  renames: ReadonlyMap<string, WorkloadRename>;
  serverSide: boolean;
}

type SendResponse = Parameters<ProxyHandler>[1];

export const isRecordPath = (path: string): boolean => /\/secrets\/sh\.helm\.release\.v1\./.test(path);

/** Intercepts each of Helm's writes, so that a chart has the same guarantees as manifests. */
export class HelmWriteInterceptor {
  /** Paths of hooks that were reported to Helm as deleted, but retained. */
  private readonly retainedHookPaths = new Set<string>();
  /** Requests that were sent, and may have been applied although no response arrived. */
  private readonly sentRequests = new WeakSet<HelmRequest>();
  private readonly from: ObjectMap;
  private pendingRevision?: Promise<PendingRevision>;

  constructor(
    private readonly context: ApplyContext,
    private readonly options: InterceptorOptions,
  ) {
    this.from = indexByKey(options.from);
  }

  readonly handle: ProxyHandler = async (request, sendResponse) => {
    if (request.method === 'GET') return this.context.reader.forward(request, sendResponse);
    if (request.method === 'DELETE') return this.handleDelete(request);
    if (request.method === 'POST') return this.handleCreate(request, sendResponse);
    if (request.method === 'PUT' && isRecordPath(request.path))
      return this.context.writer.forward(request, sendResponse);
    return this.handleUpdate(request, sendResponse);
  };

  private getObject({ path, signal }: Pick<HelmRequest, 'path' | 'signal'>): Promise<KubeObject> {
    return getJson(this.context.reader, { path, signal });
  }

  /** Defers deletion until the hop is healthy, except for hooks, webhook configurations and APIServices. */
  private async handleDelete(request: HelmRequest): Promise<object> {
    const live = await this.getObject(request);
    const shouldDeleteNow =
      getHookEvents(live) !== undefined || isWebhookConfiguration(live) || isApiService(live);
    const isRetained = this.options.retainedKeys?.includes(getObjectKey(live));
    if (isDataKind(live)) this.retainedHookPaths.add(request.path);
    else if (shouldDeleteNow && !isRetained && !isIgnored(this.options.driverContext.part, live))
      await deleteObjects(this.context, [live]);
    return { kind: 'Status', apiVersion: 'v1', status: 'Success' };
  }

  private async handleCreate(
    request: ProxiedWriteRequest,
    sendResponse: SendResponse,
  ): Promise<object | void> {
    const object = parseRequestObject(request);
    if (object && isIgnored(this.options.driverContext.part, object)) return object;
    const isRetry = this.sentRequests.has(request);
    this.sentRequests.add(request);
    try {
      return (
        (object && (await this.createWithLocalChanges(object))) ??
        (await this.context.writer.forward(request, sendResponse))
      );
    } catch (error) {
      if (!hasStatus(error, 409)) throw error;
      const name = object?.metadata.name ?? error.body.details?.name;
      const path = `${request.path}/${name}`;
      if (object && isCrd(object)) return this.getObject({ ...request, path });
      const patch = { method: 'PATCH', path, contentType: 'application/merge-patch+json' } as const;
      if (object && this.retainedHookPaths.has(path))
        return this.context.writer.forward({ ...request, ...patch }, sendResponse);
      if (!name || !(isRetry || error.isAfterRetry)) throw error;
      const created = await this.getObject({ ...request, path });
      // Another Helm process may have used this revision number in the meantime.
      const isWrittenByFleetstep = created.metadata.managedFields?.some(
        ({ manager }) => manager === 'fleetstep',
      );
      if (isRecordPath(path) && !isWrittenByFleetstep) throw error;
      return created;
    }
  }

  private async handleUpdate(
    request: ProxiedWriteRequest,
    sendResponse: SendResponse,
  ): Promise<object | void> {
    const live = await this.getObject(request).catch(ignoreStatus(404));
    const subject = live ?? parseRequestObject(request);
    if (subject && isIgnored(this.options.driverContext.part, subject)) return subject;
    // fleetstep has already written the CRD changes that are safe in this phase.
    if (live && isCrd(live)) return live;
    const isJsonPatch = request.contentType === 'application/json-patch+json';
    if (!subject || isJsonPatch) return this.context.writer.forward(request, sendResponse);
    const written = await (live ? this.updateWithLocalChanges(live) : this.createWithLocalChanges(subject));
    return written ?? this.context.writer.forward(request, sendResponse);
  }

  /** Creates the object instead of Helm if it inherits local changes: a renamed workload, or a deleted object. */
  private async createWithLocalChanges(object: KubeObject): Promise<KubeObject | undefined> {
    const revision = await this.getPendingRevision();
    const key = getObjectKey(object);
    const [next, rename] = [revision.objects.get(key), revision.renames.get(key)];
    if (!next) return undefined;
    if (this.options.rollbackTransitions) {
      const transition = this.options.rollbackTransitions.get(key);
      const after = transition && isDeletedByHop(transition) && transition.before;
      // An object that another client deleted stays deleted, and is reported to Helm as created.
      return after ? this.writeAsHelm(revision, { after }) : object;
    }
    const predecessor =
      rename && (await this.context.reader.get(rename.from, { signal: this.context.signal }));
    if (!predecessor) {
      const after = this.options.redirect?.(next) ?? next;
      return isDeepStrictEqual(after, next) ? undefined : this.writeAsHelm(revision, { after });
    }
    return this.writeAsHelm(revision, {
      after: this.mergeWithLive(revision, next, rename.convert(predecessor)).object,
    });
  }

  /** Writes the merged object instead of Helm if Helm would revert a local change or fail on an immutable field. */
  private async updateWithLocalChanges(live: KubeObject): Promise<KubeObject | undefined> {
    const revision = await this.getPendingRevision();
    const next = revision.objects.get(getObjectKey(live));
    if (!next) return undefined;
    const merged = this.options.rollbackTransitions
      ? this.revertObject(next, live)
      : this.mergeWithLive(revision, next, live);
    const { object: after, changed } = merged;
    const before = toWritable(live);
    const replace = changed && findImmutableChanges(before, after).length > 0;
    if (replace && isDataKind(live)) return live;
    // Helm preserves a field that the chart does not set, but replaces many lists entirely.
    const differs = diffObjects(next, after).some(
      ({ from, path }) => from !== undefined || path.includes('['),
    );
    const keepsLaterChange = 'keptPaths' in merged && merged.keptPaths.length > 0;
    if (!replace && !differs && !keepsLaterChange && !merged.resetsDefaults) return undefined;
    if (!changed) return live;
    return this.writeAsHelm(revision, { live, before, after, replace });
  }

  private mergeWithLive({ renames }: PendingRevision, next: KubeObject, live: KubeObject): MergeResult {
    const { driverContext, redirect } = this.options;
    const options = { prefer: createConflictResolver(driverContext, next), keep: driverContext.part.keep };
    const base = renames.get(getObjectKey(next))?.base ?? this.from.get(getObjectKey(next));
    const merged = mergeObject({ base, next, live }, options);
    return merged.changed && redirect ? { ...merged, object: redirect(merged.object, live) } : merged;
  }

  /** Reverts the hop's planned changes, then those that only its revision shows, such as random values. */
  private revertObject(next: KubeObject, live: KubeObject): RevertedObject {
    const { before, after } = this.options.rollbackTransitions?.get(getObjectKey(next)) ?? {};
    const planned = before && revertFields({ before, after }, live, HOP_MANAGERS);
    const foreign = diffObjects(next, selectLaterFields(live, next, HOP_MANAGERS)).map(({ path }) => path);
    const { object, changed, resetsDefaults } = mergeObject(
      { base: this.from.get(getObjectKey(next)), next, live: planned?.object ?? live },
      { foreign, prefer: () => 'local' },
    );
    return {
      object,
      changed: changed || Boolean(planned?.changed),
      resetsDefaults: resetsDefaults || planned?.resetsDefaults,
      keptPaths: planned?.keptPaths ?? [],
    };
  }

  private async writeAsHelm(
    { serverSide }: PendingRevision,
    edit: Omit<ObjectChange, 'stage'>,
  ): Promise<KubeObject> {
    const written = await writeObject(this.context, { ...edit, stage: 'workloads' });
    await transferFieldOwnership(this.context, written, serverSide);
    return written;
  }

  private getPendingRevision(): Promise<PendingRevision> {
    return (this.pendingRevision ??= this.readPendingRevision().catch((error: unknown) => {
      // The retried request must read again.
      this.pendingRevision = undefined;
      throw error;
    }));
  }

  /** Helm stores a revision before it applies it, and random values make that differ from any earlier rendering. */
  private async readPendingRevision(): Promise<PendingRevision> {
    const { reader } = this.context;
    const { name, namespace } = this.options.release;
    const latest = (await readHistory(reader, namespace, name))?.latest;
    if (!latest || !isPending(latest)) {
      this.pendingRevision = undefined;
      return { objects: new Map(), renames: new Map(), serverSide: false };
    }
    const serverSide = await usesServerSideApply(reader, latest);
    const objects = indexByKey(await readManifest(reader, latest));
    return {
      objects,
      renames: this.options.rollbackTransitions ? new Map() : findRenames(this.from, objects),
      serverSide,
    };
  }
}

/** Helm sends a chart's objects as JSON, and its own records as protobuf. */
function parseRequestObject({ contentType = '', body }: HelmRequest): KubeObject | undefined {
  if (!/^application\/(?:json$|apply-patch)/.test(contentType)) return undefined;
  const object = parseJson(String(body));
  return getValueAt(object, 'metadata', 'name') ? (object as KubeObject) : undefined;
}
