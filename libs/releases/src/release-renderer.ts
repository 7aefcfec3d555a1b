import {
  describeSource,
  type Labels,
  type Part,
  RefusalError,
  type ReleaseFiles,
  type ResolvedProduct,
  type ResolvedSource,
  unpackRelease,
  UserError,
} from '#model';
import { type ObjectTemplate, unmaskPlaceholders } from '#objects';
import { buildCatalog, compareVersions, isVersion, listReleases } from '#versions';
import { AsyncCache } from './cache.js';
import { MissingFileError } from './errors.js';
import { selectPatches } from './patches.js';
import { type ParsedManifests, parseManifests } from './parse-manifests.js';
import { renderVariant } from './render.js';

export interface RenderRequest {
  part: Part;
  version: string;
  /** The cluster's labels, which select the part's patches. */
  labels: Labels;
  /** The content to render as `version`. Default: the source's current content. */
  digest?: string;
}

/** The content that each release of a Product's part has had. A republished release has several digests. */
export interface ReleaseHistory {
  recordDigest(product: string, part: string, version: string, digest: string): Promise<void>;
  /** Newest first. */
  listDigests(product: string, part: string, version: string): Promise<string[]>;
}

interface PinnedRelease {
  version: string;
  revision: string;
}

const MiB = 2 ** 20;
/** `prerender` stops at this size, so that it never evicts its own results from the cache. */
const MAX_PRERENDER_BYTES = 64 * MiB;

/** Turns stored releases into objects. Each is loaded, parsed and rendered once, for all clusters. */
export class ReleaseRenderer {
  private readonly bundles = new AsyncCache<ReleaseFiles>(32 * MiB, (files) =>
    [...files.values()].reduce((sum, { length }) => sum + length, 0),
  );
  private readonly parsed = new AsyncCache<{ variants: ParsedManifests[]; bytes: number }>(
    128 * MiB,
    ({ bytes }) => bytes,
  );
  private readonly rendered = new AsyncCache<{ templates: ObjectTemplate[]; bytes: number }>(
    128 * MiB,
    ({ bytes }) => bytes,
  );
  private readonly recorded = new AsyncCache<void>(5000, () => 1);

  /** `ensureDownloaded` returns the digest of a remote release, and downloads it if necessary. */
  constructor(
    private readonly load: (digest: string) => Promise<Buffer>,
    private readonly ensureDownloaded?: (source: ResolvedSource, release: PinnedRelease) => Promise<string>,
    private readonly history?: ReleaseHistory,
  ) {}

  /** Equal requests give the same frozen objects. A release that cannot be rendered is a `RefusalError`. */
  async render(request: RenderRequest): Promise<ObjectTemplate[]> {
    return (await this.renderSized(request)).templates;
  }

  /** The digest of a release's content. */
  async digest(part: Part, version: string): Promise<string> {
    const release = resolveRelease(part, version);
    if (!part.source.remote || !this.ensureDownloaded) return release.revision;
    const digest = await this.ensureDownloaded(part.source, release).catch(
      createRefusalHandler(part, version),
    );
    // A directory's digests are recorded when its Product is applied.
    const entry = [part.source.remote.product, part.name, release.version, digest] as const;
    await this.recorded.get(entry.join(), async () => this.history?.recordDigest(...entry));
    return digest;
  }

  /** The digests that `version` has had, newest first. The source need not list it any longer. */
  async listDigests(product: string, part: Part, version: string): Promise<string[]> {
    return (await this.history?.listDigests(product, part.name, version)) ?? [];
  }

  /** The files of `digest`, or by default of the source's current content for `version`. */
  async files(part: Part, version: string, digest?: string): Promise<ReleaseFiles> {
    return this.loadFiles(digest ?? (await this.digest(part, version))).catch(
      createRefusalHandler(part, version),
    );
  }

  /** Renders the releases that upgrade paths use, newest first. Ignores errors, which a plan reports. */
  async prerender(product: ResolvedProduct): Promise<void> {
    const versions = listReleases(buildCatalog(product)).filter(
      ({ status }) => status === 'recommended' || status === 'superseded',
    );
    const byPriority = versions
      .toReversed()
      .toSorted((a, b) => Number(a.status === 'superseded') - Number(b.status === 'superseded'));
    let bytes = 0;
    for (const { version } of byPriority) {
      // Remote releases are downloaded only when an upgrade path needs them.
      for (const part of product.parts.filter(({ source }) => source.directory)) {
        const rendered = await this.renderSized({ part, version, labels: {} }).catch(() => undefined);
        bytes += rendered?.bytes ?? 0;
      }
      if (bytes > MAX_PRERENDER_BYTES) return;
    }
  }

  private async renderSized(request: RenderRequest): Promise<{ templates: ObjectTemplate[]; bytes: number }> {
    const { part, version, labels } = request;
    // Helm renders a chart itself, separately for each cluster.
    if (part.helm) return { templates: [], bytes: 0 };
    const digest = request.digest ?? (await this.digest(part, version));
    const { files, kustomize, substitute, images, ignore, namespace, provider } = part;
    const selection = { files, kustomize, substitute };
    const patches = selectPatches(part.patches ?? [], version, labels);
    const parsedKey = JSON.stringify([digest, selection]);
    try {
      return await this.rendered.get(
        parsedKey + JSON.stringify([version, images, ignore, namespace, provider, patches]),
        async () => {
          const { variants, bytes } = await this.parsed.get(parsedKey, async () =>
            parseManifests(await this.loadFiles(digest), selection),
          );
          const templates = await Promise.all(
            variants.map((variant) => renderVariant(variant, part, version, patches)),
          );
          return { templates: templates.flat(), bytes };
        },
      );
    } catch (error) {
      return createRefusalHandler(part, version)(error);
    }
  }

  private loadFiles(digest: string): Promise<ReleaseFiles> {
    return this.bundles.get(digest, async () => {
      const bundle = await unpackRelease(await this.load(digest));
      if (bundle.digest === digest) return bundle.files;
      throw new UserError(
        'not-found',
        'its stored content is corrupt. Apply the Product again to upload it.',
      );
    });
  }
}

function createRefusalHandler(part: Part, version: string): (error: unknown) => never {
  return (error) => {
    if (!(error instanceof UserError)) throw error;
    const subject = part.name === 'main' ? `Release ${version}` : `Release ${version}, part ${part.name}`;
    throw new RefusalError({
      code:
        error instanceof MissingFileError
          ? 'missing-file'
          : error.kind === 'invalid'
            ? 'invalid-object'
            : 'missing-dependency',
      message: `${subject}: ${unmaskPlaceholders(error.message)}`,
    });
  };
}

function resolveRelease({ name, oldest, source }: Part, version: string): PinnedRelease {
  if (oldest && compareVersions(version, oldest) < 0) {
    throw new RefusalError({
      code: 'incompatible',
      message: `${version} is older than ${oldest}, and upgrading from it needs steps that no manifest describes. Follow the product's upgrade guide to ${oldest}, then plan again.`,
    });
  }
  // Parts with separate sources may format the same version differently.
  const sourceVersion = Object.hasOwn(source.releases, version)
    ? version
    : Object.keys(source.releases).find((key) => isVersion(key) && compareVersions(key, version) === 0);
  if (sourceVersion) return { version: sourceVersion, revision: source.releases[sourceVersion] ?? '' };
  const remedy = source.directory
    ? `Add its directory to ${source.directory}, and apply the Product again.`
    : `Check that ${describeSource(source)} has it.`;
  throw new RefusalError({
    code: 'unknown-version',
    message: `The source of part ${name} has no release ${version}. ${remedy}`,
  });
}
