import { hash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import type { HttpClient } from '#http';
import {
  describeSource,
  getSourceLocationKey,
  packRelease,
  UserError,
  type Credentials,
  type ResolvedSource,
} from '#model';
import type { Store } from '#store';
import type { SourceContext, ReleaseReference } from './source.js';

const DOWNLOAD_TIMEOUT_MS = 10 * 60_000;
/** Failures are cached, because every cluster may request the same release at once. */
const FAILURE_TTL_MS = 15_000;

/** Downloads remote releases. Each is downloaded once, by one worker, and stored by digest. */
export class ReleaseDownloader {
  /** The digest first downloaded for each revision. It pins the content for as long as that is stored. */
  private readonly pins;
  private readonly digestCache = new LRUCache<string, Promise<string>>({ max: 10_000, ttl: 3_600_000 });
  private readonly failedKeys = new Set<string>();
  /** Concurrency is limited because each archive is buffered in memory. */
  private readonly limitConcurrency = pLimit(3);
  private readonly abortController = new AbortController();
  private http?: HttpClient;

  constructor(private readonly store: Store) {
    this.pins = store.records.pinnedDownloads;
  }

  /** Returns the digest of the release's content, after downloading it to the store if necessary. */
  ensureDownloaded(source: ResolvedSource, release: ReleaseReference): Promise<string> {
    const key = computeDownloadKey(source, release);
    const cached = this.digestCache.get(key);
    if (cached) return cached;

    const digest = this.getOrDownload(key, source, release);
    this.digestCache.set(key, digest);
    digest.catch((error: unknown) => {
      if (!(error instanceof UserError)) return this.digestCache.delete(key);
      this.failedKeys.add(key);
      return this.digestCache.set(key, digest, { ttl: FAILURE_TTL_MS });
    });
    return digest;
  }

  /** Returns the digests of the source's listed releases that have been downloaded. */
  async listDownloadedDigests(source: ResolvedSource): Promise<string[]> {
    const digests = Object.entries(source.releases).map(([version, revision]) =>
      this.pins.get(computeDownloadKey(source, { version, revision })),
    );
    return (await Promise.all(digests)).filter((digest) => digest !== undefined);
  }

  /** Clears cached failures, so that a new plan or export retries the download. */
  clearFailures(): void {
    for (const key of this.failedKeys) this.digestCache.delete(key);
    this.failedKeys.clear();
  }

  /** Runs `work` with a `SourceContext`. The source readers are imported on first use. */
  async withSourceContext<Result>(
    description: string,
    { credentials, timeoutMs }: { credentials: Credentials; timeoutMs: number },
    work: (readers: typeof import('./registry.js'), context: SourceContext) => Promise<Result>,
  ): Promise<Result> {
    const readers = await import('./registry.js');
    const timeoutSignal = AbortSignal.timeout(timeoutMs);
    const signal = AbortSignal.any([this.abortController.signal, timeoutSignal]);
    this.http ??= new (await import('#http')).HttpClient();
    try {
      return await work(readers, { http: this.http, credentials, signal });
    } catch (error) {
      if (!timeoutSignal.aborted) throw error;
      throw new UserError(
        'unavailable',
        `${description} took more than ${timeoutMs / 1000} seconds. Try again later.`,
      );
    }
  }

  /** Read at each use, so that a new token also applies to rollouts that started before it. */
  async loadCredentials(source: ResolvedSource): Promise<Credentials> {
    const spec = (await this.store.products.get(source.remote?.product ?? ''))?.resource.spec;
    const configuredSources = [spec ?? [], spec?.parts ?? []].flat().flatMap((owner) => owner.source ?? []);
    return (
      configuredSources.find(
        (item) =>
          getSourceLocationKey(item) === getSourceLocationKey(source) && (item.token ?? item.password),
      ) ?? {}
    );
  }

  async close(): Promise<void> {
    this.abortController.abort();
    await this.http?.close();
  }

  private async getOrDownload(
    key: string,
    source: ResolvedSource,
    release: ReleaseReference,
  ): Promise<string> {
    for (;;) {
      const digest = await this.findStoredDigest(key);
      if (digest) return digest;
      const lease = await this.store.leases.acquire(`download:${key}`);
      if (!lease) await sleep(100, undefined, { signal: this.abortController.signal });
      else
        await this.limitConcurrency(() => this.download(key, source, release)).finally(() => lease.release());
    }
  }

  private async download(key: string, source: ResolvedSource, release: ReleaseReference): Promise<void> {
    if (await this.findStoredDigest(key)) return;
    const options = { credentials: await this.loadCredentials(source), timeoutMs: DOWNLOAD_TIMEOUT_MS };
    const files = await this.withSourceContext(
      `its download from ${describeSource(source)}`,
      options,
      ({ getSourceReader: readerOf }, context) => readerOf(source).download(source, release, context),
    );
    if (files.size === 0) {
      const selection = [source.remote?.files ?? [], source.remote?.kustomize ?? []].flat().join(', ');
      throw new UserError(
        'invalid',
        `${describeSource(source)} has no manifest in it${selection && ` that matches ${selection}`}. Correct \`files\`, or \`skip\` this release.`,
      );
    }
    const { digest, bundle } = packRelease(files);
    await this.store.releases.put(digest, await bundle());
    await this.pins.put(key, digest);
  }

  private async findStoredDigest(key: string): Promise<string | undefined> {
    const digest = await this.pins.get(key);
    return digest && (await this.store.releases.findMissing([digest])).length === 0 ? digest : undefined;
  }
}

function computeDownloadKey(source: ResolvedSource, { version, revision }: ReleaseReference): string {
  const { files, kustomize, whole } = source.remote ?? {};
  return hash(
    'sha256',
    JSON.stringify([getSourceLocationKey(source), files, kustomize, whole, version, revision]),
  );
}
