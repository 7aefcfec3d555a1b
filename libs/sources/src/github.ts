import pMap from 'p-map';
import { z } from 'zod';
import { buildAuthorization, type GetOptions } from '#http';
import { LIMITS, type ReleaseFiles, type ResolvedSource } from '#model';
import { createSizeLimitError, unpackArchive } from './archive.js';
import { getLiteralPaths, createFileFilter } from './file-filter.js';
import { parseJsonResponse, createReplacedError, computeSha256, verifyDigest } from './responses.js';
import type { SourceContext, ReleaseListing, SourceReader } from './source.js';
import { withoutPrefix } from './tags.js';

const PUBLIC_API = 'https://api.github.com';
/** The API returns only this many of the newest releases. */
const MAX_RELEASES = 1000;
/** The hourly limit without a token. Listing a large project takes about a dozen requests. */
const ANONYMOUS_RATE_LIMIT = 60;
const MIN_COOLDOWN_MS = 20 * 60_000;
/** Keeps one source under a quarter of the hourly limit, however many pages it has. */
const COOLDOWN_PER_REQUEST_MS = 4 * 60_000;
/** Changes to releases past the first page are seen after at most this long. */
const FINGERPRINT_TTL_MS = 24 * 3_600_000;
const ASSETS_PREFIX = 'assets:';

const assetSchema = z.object({
  id: z.number(),
  name: z.string(),
  size: z.number(),
  state: z.string().optional(),
  digest: z.string().nullish(),
  url: z.string(),
  browser_download_url: z.string(),
});
type Asset = z.infer<typeof assetSchema>;

const releaseSchema = z.object({
  tag_name: z.string(),
  draft: z.boolean(),
  prerelease: z.boolean(),
  assets: z.array(assetSchema),
});
type GitHubRelease = z.infer<typeof releaseSchema>;

const tagSchema = z.object({ name: z.string(), commit: z.object({ sha: z.string().regex(/^[\da-f]+$/) }) });

export class GitHubRepository {
  /** The delay before the next listing. Set if a response shows a low rate limit. */
  cooldownMs?: number;
  private requestCount = 0;
  private readonly base: string;
  private readonly options: GetOptions;
  /** Downloads that bypass the API do not count against its limit, but cannot use a token. */
  private readonly bypassesApi: boolean;

  constructor(
    private readonly source: Pick<ResolvedSource, 'github' | 'api'>,
    private readonly context: SourceContext,
  ) {
    const api = source.api?.replace(/\/+$/, '') ?? PUBLIC_API;
    const defaultToken = api === PUBLIC_API ? process.env.FLEETSTEP_GITHUB_TOKEN?.trim() : undefined;
    const authorization =
      buildAuthorization(api, context.credentials) ?? buildAuthorization(api, { token: defaultToken });
    this.base = `${api}/repos/${source.github}`;
    this.options = {
      signal: context.signal,
      authorization,
      headers: { accept: 'application/vnd.github+json' },
    };
    this.bypassesApi = api === PUBLIC_API && !authorization;
  }

  /** `isComplete` is called with the releases read so far after each page, and ends the listing early. */
  async releases(isComplete?: (releases: GitHubRelease[]) => boolean): Promise<GitHubRelease[]> {
    const releases = await this.listAll(
      'releases',
      releaseSchema,
      (items) => isComplete?.(items) || items.length >= MAX_RELEASES,
    );
    return releases.filter(({ draft }) => !draft);
  }

  async listTagCommits(): Promise<Map<string, string>> {
    return new Map((await this.listAll('tags', tagSchema)).map(({ name, commit }) => [name, commit.sha]));
  }

  async getRelease(tag: string): Promise<GitHubRelease> {
    const response = await this.context.http.get(
      `${this.base}/releases/tags/${encodeURIComponent(tag)}`,
      this.options,
    );
    return parseJsonResponse(response, releaseSchema, 'a GitHub release');
  }

  async downloadAsset(asset: Asset): Promise<Buffer> {
    const address = this.options.authorization ? asset.url : asset.browser_download_url;
    const options = { ...this.options, headers: { accept: 'application/octet-stream' } };
    return verifyDigest(await this.context.http.get(address, options), asset.digest);
  }

  async downloadTarball(commit: string): Promise<Buffer> {
    const address = this.bypassesApi
      ? `https://github.com/${this.source.github}/archive/${commit}.tar.gz`
      : `${this.base}/tarball/${commit}`;
    return (await this.context.http.get(address, this.options)).body;
  }

  /** Returns undefined if `path` does not exist at `commit`. */
  async downloadFile(commit: string, path: string): Promise<Buffer | undefined> {
    const address = this.bypassesApi
      ? `https://raw.githubusercontent.com/${this.source.github}/${commit}/${path}`
      : `${this.base}/contents/${path}?ref=${commit}`;
    const options = {
      ...this.options,
      headers: { accept: 'application/vnd.github.raw+json' },
      accept: [404],
    };
    const { status, body } = await this.context.http.get(address, options);
    return status === 200 ? body : undefined;
  }

  private async listAll<Item>(
    name: string,
    schema: z.ZodType<Item>,
    isComplete?: (items: Item[]) => boolean,
  ): Promise<Item[]> {
    const items: Item[] = [];
    for await (const page of this.context.http.getPages(`${this.base}/${name}?per_page=100`, this.options)) {
      items.push(...parseJsonResponse(page, z.array(schema), `GitHub's list of ${name}`));
      this.requestCount++;
      if (Number(page.headers['x-ratelimit-limit']) <= ANONYMOUS_RATE_LIMIT)
        this.cooldownMs = Math.max(MIN_COOLDOWN_MS, this.requestCount * COOLDOWN_PER_REQUEST_MS);
      if (isComplete?.(items)) break;
    }
    return items;
  }
}

function selectAssets(source: ResolvedSource, { assets }: GitHubRelease): Asset[] {
  const isSelected = createFileFilter(source)([]);
  const hasNoGlobs = !source.remote?.files.length;
  // Unless `files` selects it, a JSON asset is assumed to be a signature or an SBOM.
  return assets.filter(
    ({ name, state = 'uploaded' }) =>
      state === 'uploaded' && isSelected(name) && !(hasNoGlobs && name.endsWith('.json')),
  );
}

/** An asset cannot be changed: one that is uploaded again has a new id. */
function computeRevision(assets: Asset[]): string {
  return (
    ASSETS_PREFIX +
    computeSha256(
      assets
        .map(({ id, name }) => `${id} ${name}`)
        .sort()
        .join('\n'),
    ).slice(0, 32)
  );
}

/** The page's ETag is unsuitable: it changes with each download count, and an anonymous 304 is counted too. */
function computeFingerprint(firstPage: GitHubRelease[]): string {
  return computeSha256(JSON.stringify([Math.floor(Date.now() / FINGERPRINT_TTL_MS), firstPage]));
}

async function listTags(
  source: ResolvedSource,
  repository: GitHubRepository,
  previousFingerprint?: string,
): Promise<ReleaseListing> {
  let fingerprint: string | undefined;
  const isUnchanged = (): boolean => fingerprint !== undefined && fingerprint === previousFingerprint;
  const releases = await repository.releases((items) => {
    // A repository without releases is listed by its tags, which the fingerprint does not cover.
    if (repository.cooldownMs !== undefined && items.length > 0) fingerprint ??= computeFingerprint(items);
    return isUnchanged();
  });
  if (isUnchanged())
    return { releases: {}, fingerprint, isUnchanged: true, cooldownMs: repository.cooldownMs };

  const prereleases = releases.filter(({ prerelease }) => prerelease).map(({ tag_name }) => tag_name);
  const assetsByTag = new Map(releases.map((release) => [release.tag_name, selectAssets(source, release)]));
  const hasAssets =
    !source.remote?.kustomize.length && [...assetsByTag.values()].some(({ length }) => length > 0);

  const listing = { releases: [] as [string, string][], setAside: [] as [string, string][] };
  if ((source.content ?? (hasAssets ? 'assets' : 'tree')) === 'assets') {
    for (const [tag, assets] of assetsByTag) {
      if (assets.length > 0) listing.releases.push([tag, computeRevision(assets)]);
      else listing.setAside.push([tag, 'it has no asset that the Product selects']);
    }
  } else {
    for (const [tag, commit] of await repository.listTagCommits()) {
      // A tag is pushed before its images are built. A published release indicates that they exist.
      if (assetsByTag.size === 0 || assetsByTag.has(tag)) listing.releases.push([tag, commit]);
      else listing.setAside.push([tag, 'it has no published release']);
    }
  }
  return {
    releases: Object.fromEntries(listing.releases),
    setAside: Object.fromEntries(listing.setAside),
    prereleases,
    cooldownMs: repository.cooldownMs,
    fingerprint,
  };
}

async function downloadTree(
  source: ResolvedSource,
  repository: GitHubRepository,
  commit: string,
): Promise<ReleaseFiles> {
  const paths = getLiteralPaths(source) ?? [];
  // Fetching a few files is cheaper than the tarball. A 404 may also mean lost access, so it falls back to the
  // tarball.
  const fetchesIndividually = paths.length > 0 && paths.length <= 5;
  const fetchEntry = async (path: string): Promise<[string, Buffer][]> => {
    const content = await repository.downloadFile(commit, path);
    return content ? [[path, content]] : [];
  };
  const files = new Map(fetchesIndividually ? (await Promise.all(paths.map(fetchEntry))).flat() : []);
  if (fetchesIndividually && files.size === new Set(paths).size) return files;
  return unpackArchive(await repository.downloadTarball(commit), { filter: createFileFilter(source) });
}

/** A repository's releases: their assets, or the trees of their tags. */
export const githubReader: Required<SourceReader> = {
  list: async (source, context, fingerprint) =>
    withoutPrefix(source, await listTags(source, new GitHubRepository(source, context), fingerprint)),

  async download(source, { version, revision }, context) {
    const repository = new GitHubRepository(source, context);
    if (!revision.startsWith(ASSETS_PREFIX)) return downloadTree(source, repository, revision);

    const assets = selectAssets(source, await repository.getRelease((source.tagPrefix ?? '') + version));
    if (computeRevision(assets) !== revision) throw createReplacedError();
    if (assets.reduce((sum, { size }) => sum + size, 0) > LIMITS.releaseBytes) throw createSizeLimitError();
    return new Map(
      await pMap(assets, async (asset) => [asset.name, await repository.downloadAsset(asset)] as const, {
        concurrency: 4,
      }),
    );
  },
};
