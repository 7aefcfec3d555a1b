import type { KubeObject, ObjectIdentity } from '#objects';
import type { RawResponse as ProxiedResponse } from './http2-pool.js';

export type { ProxiedResponse };

export interface TypeMeta {
  apiVersion: string;
  kind: string;
}

export interface ApiResource {
  /** Empty for the core group. */
  group: string;
  plural: string;
  namespaced: boolean;
  /** Whether it has the status subresource. */
  hasStatus: boolean;
  storageVersionHash?: string;
}

export interface RequestOptions {
  signal?: AbortSignal;
}

export interface ResourceQuery extends TypeMeta {
  /** Default: all namespaces. */
  namespace?: string;
  name?: string;
  labelSelector?: string;
  fieldSelector?: string;
  metadataOnly?: boolean;
}

export interface PageOptions extends RequestOptions {
  /** The page size. Default: 500. */
  limit?: number;
  /** The `continue` token of an earlier page. It may have expired. */
  after?: string;
}

export interface ListPage {
  items: KubeObject[];
  resourceVersion: string;
  /** Absent on the last page. */
  continue?: string;
  /** The count of objects on later pages, if the server reports it. */
  remaining?: number;
}

export interface WaitOptions extends RequestOptions {
  /** Milliseconds. */
  timeout: number;
  /** Also calls `decide` at this interval, in milliseconds, for conditions that depend on the time. */
  recheckIntervalMs?: number;
}

export interface ResourceAttributes {
  verb: string;
  group: string;
  /** The plural, as in RBAC. */
  resource: string;
  subresource?: string;
  namespace?: string;
  name?: string;
}

export interface KubeEvent {
  type: string;
  reason: string;
  message: string;
  count: number;
}

export interface LogOptions extends RequestOptions {
  container: string;
  lines: number;
  /** Reads the log of the container's previous instance. */
  previous?: boolean;
}

export interface WriteOptions extends RequestOptions {
  subresource?: 'status';
}

export interface EvictOptions extends RequestOptions {
  /** Default: the pod's own. */
  gracePeriodSeconds?: number;
}

export interface DeleteOptions extends EvictOptions {
  /** Every policy but `Orphan` triggers garbage collection of the object's dependents. */
  propagation: 'Background' | 'Foreground' | 'Orphan';
}

/** Each method returns the stored object, or throws `ApiError` 409 if it has changed since it was read. */
export interface WriteMethods {
  create(object: KubeObject, options?: RequestOptions): Promise<KubeObject>;
  /** PUT. The object must carry the `uid` and `resourceVersion` with which it was read. */
  update(object: KubeObject, options?: WriteOptions): Promise<KubeObject>;
  /** A JSON merge patch, with the `uid` and `resourceVersion` of `live` as preconditions. */
  patch(live: KubeObject, patch: Record<string, unknown>, options?: WriteOptions): Promise<KubeObject>;
}

/** The server runs validation and admission as for a write, and stores nothing. */
export type DryRunMethods = Record<'create' | 'update', (object: KubeObject) => Promise<void>>;

/** A request from a subprocess, such as Helm. */
export interface ProxiedRequest extends RequestOptions {
  path: string;
  query?: Record<string, string | number>;
  accept?: string;
  contentType?: string;
  body?: Buffer;
}

/** DELETE is not proxied, so that it cannot remove objects that contain data. */
export interface ProxiedWriteRequest extends ProxiedRequest {
  method: 'POST' | 'PUT' | 'PATCH';
}

export interface KubeWriter extends WriteMethods {
  /** Adds no precondition. `consume` is as in `KubeReader.forward`. */
  forward(request: ProxiedWriteRequest, consume: (response: ProxiedResponse) => Promise<void>): Promise<void>;
  /** Has the same preconditions as `patch`. Succeeds if the object does not exist. */
  delete(live: KubeObject, options: DeleteOptions): Promise<void>;
  /** Makes one attempt. Throws `ApiError` 429 if a disruption budget denies it. Succeeds if the pod does not exist. */
  evict(pod: KubeObject, options?: EvictOptions): Promise<void>;
}

/** Read-only methods. Any may throw `UnreachableError` or `ApiError`. */
export interface KubeReader {
  /** Returns the UID of kube-system. Never cached, so it also checks connectivity. */
  getClusterUid(options?: RequestOptions): Promise<string>;
  /** Such as `v1.34.3` or `v1.30.4+k3s1`. At most a few seconds old. */
  getServerVersion(): Promise<string>;
  /** Returns undefined if the kind is not served. Only hits are cached, and `fresh` skips the cache. */
  resource(type: TypeMeta, options?: RequestOptions & { fresh?: boolean }): Promise<ApiResource | undefined>;
  /** Every API version in which the kind is served now, the preferred one first. */
  apiVersions(group: string, kind: string, options?: RequestOptions): Promise<string[]>;
  /**
   * Returns undefined if the object does not exist or its kind is not served. With `allowStale`, a CRD may come
   * from the server's watch cache, but is never older than this client's last read or write of it.
   */
  get(
    object: ObjectIdentity,
    options?: RequestOptions & { metadataOnly?: boolean; allowStale?: boolean },
  ): Promise<KubeObject | undefined>;
  /** Keeps one page in memory. Yields nothing if the kind is not served. */
  list(query: ResourceQuery, options?: PageOptions): AsyncIterable<KubeObject>;
  listAll(query: ResourceQuery, options?: PageOptions): Promise<KubeObject[]>;
  /** Unlike `list`, throws a 404 if the kind is not served. */
  listPages(query: ResourceQuery, options?: PageOptions): AsyncIterable<ListPage>;
  /**
   * Watches `queries`, and calls `decide` with the current matches of each, initially and after changes.
   * Returns its first result other than undefined, or undefined after `options.timeout`.
   */
  until<Result>(
    queries: ResourceQuery[],
    decide: (matches: KubeObject[][]) => Result | undefined | Promise<Result | undefined>,
    options: WaitOptions,
  ): Promise<Result | undefined>;
  /** Returns whether the object with this UID was deleted within `options.timeout`. */
  waitForDeletion(live: KubeObject, options: WaitOptions): Promise<boolean>;
  /** Proxies a GET. `consume` receives a successful response, and is called again if that one is interrupted. */
  forward(request: ProxiedRequest, consume: (response: ProxiedResponse) => Promise<void>): Promise<void>;
  getLogs(pod: ObjectIdentity, options: LogOptions): Promise<string>;
  /** Returns the Events of the object with this UID, oldest first. */
  events(live: KubeObject, options?: RequestOptions): Promise<KubeEvent[]>;
  /** Returns those of `required` that the credential is not authorized for. */
  findDeniedAccess<Attributes extends ResourceAttributes>(
    required: Attributes[],
    options?: RequestOptions,
  ): Promise<Attributes[]>;
  dryRun: DryRunMethods;
}

export interface KubeClient {
  reader: KubeReader;
  /** `guard` is called before each request and each retry, and stops the write by throwing. */
  writer(guard: () => void): KubeWriter;
  /** Pending requests reject. */
  close(): Promise<void>;
}

/** Milliseconds. */
export interface Timeouts {
  connect: number;
  request: number;
  /** How long a request that fails transiently is retried. */
  retry: number;
  /** How long one watch request lasts before it is renewed. */
  watch: number;
}
