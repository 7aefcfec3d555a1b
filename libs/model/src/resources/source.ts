import { z } from 'zod';
import { parseProviderAddress } from '../providers.js';
import { SOURCE_KINDS, type SourceKind } from '../source-kind.js';
import type { UpdateGraph } from './openshift.js';

export const digestSchema = z.string().regex(/^[0-9a-f]{64}$/, 'must be a SHA-256 digest in lower-case hex');

/** Replaces a token or password in API responses. Applying this value keeps the stored secret. */
export const HIDDEN_SECRET = '(hidden)';

function createUrlSchema(schemes: string[], example: string): z.ZodString {
  const parseUrl = (text: string): URL | undefined => (URL.canParse(text) ? new URL(text) : undefined);
  return z
    .string()
    .max(2048)
    .refine((text) => schemes.some((scheme) => text.startsWith(`${scheme}://`)) && parseUrl(text)?.host, {
      error: `must be an address such as ${example}`,
    })
    .refine((text) => !parseUrl(text)?.username && !parseUrl(text)?.password, {
      error: 'must contain no user or password; set them in the fields username and password, or token',
    });
}

const createHttpUrlSchema = (example: string): z.ZodString => createUrlSchema(['https', 'http'], example);

const secretSchema = z
  .string()
  .trim()
  .regex(/^\P{Cc}+$/u, 'must be one line of text');

const credentialFields = {
  token: secretSchema.optional().describe('Sent as a bearer token. Stored encrypted, never returned.'),
  username: z.string().min(1).optional(),
  password: secretSchema.optional().describe('Stored encrypted, never returned.'),
};
export type Credentials = z.infer<z.ZodObject<typeof credentialFields>>;

const githubApi = createHttpUrlSchema('https://github.example.com/api/v3')
  .optional()
  .describe("A GitHub Enterprise server's API.");

/** A source has exactly one of these fields. */
const locationFields = {
  directory: z
    .string()
    .min(1)
    .optional()
    .describe('One subdirectory per version. The CLI reads it; the hub never opens it.'),
  github: z
    .string()
    .regex(/^[\w-]+\/(?!\.+$)[\w.-]+$/, 'must be owner/repository, such as argoproj/argo-cd')
    .optional(),
  git: createHttpUrlSchema('https://git.example.com/mesh.git')
    .optional()
    .describe('Its tags are the releases.'),
  url: createHttpUrlSchema('https://example.com/mesh/{version}/install.yaml')
    .refine((text) => /^\w+:\/\/[^/{]+\/.*\{(?:version|number)\}/.test(text), {
      error: 'must have {version} after its host, as in https://example.com/mesh/{version}/install.yaml',
    })
    .optional()
    .describe('A manifest or a tar archive. {number} is the version without its "v".'),
  chart: createUrlSchema(
    ['https', 'http', 'oci'],
    'https://charts.example.com/mesh or oci://example.com/mesh',
  )
    .optional()
    .describe("A Helm repository's address followed by the chart's name, or an OCI reference with no tag."),
  clusterctl: z
    .string()
    .min(1)
    .max(2048)
    .refine((text) => !isUrl(text) || parseProviderAddress(text), {
      error:
        'must be a directory, or an address such as https://github.com/OWNER/REPOSITORY/releases/latest/core-components.yaml',
    })
    .optional()
    .describe("A provider's address as clusterctl takes it, or a local repository that the CLI reads."),
};

/** Fields that only some kinds of source take. */
const KINDS_BY_FIELD: Record<string, SourceKind[]> = {
  releases: ['directory', 'clusterctl'],
  api: ['github', 'clusterctl'],
  content: ['github'],
  tagPrefix: ['github', 'git'],
  plainHttp: ['chart'],
};

export const sourceSchema = z
  .strictObject({
    ...locationFields,
    releases: z
      .record(z.string().min(1), digestSchema)
      .optional()
      .describe('The digest of each uploaded release, by version. Set by the CLI.'),
    api: githubApi,
    content: z
      .enum(['assets', 'tree'])
      .optional()
      .describe("Default: a release's assets where `files` selects some, else its tag's tree."),
    tagPrefix: z.string().min(1).optional().describe('The prefix before the version in a tag.'),
    plainHttp: z.boolean().optional().describe('The OCI registry has no TLS.'),
    ...credentialFields,
  })
  .superRefine((source, context) => {
    const [kind, other] = SOURCE_KINDS.filter((name) => source[name] !== undefined);
    if (!kind || other) {
      return context.addIssue({ code: 'custom', message: `needs exactly one of ${SOURCE_KINDS.join(', ')}` });
    }
    for (const [field, kinds] of Object.entries(KINDS_BY_FIELD)) {
      if (!(field in source) || kinds.includes(kind)) continue;
      context.addIssue({ code: 'custom', path: [field], message: `is only for ${kinds.join(' and ')}` });
    }
  });
export type Source = z.infer<typeof sourceSchema>;

/** A part's source for the planner and the drivers. For a part without content, it has no location field. */
export interface ResolvedSource extends Omit<Source, keyof Credentials | 'releases'> {
  /**
   * The content pin of each version: the bundle digest for a directory source, otherwise the revision that the
   * source listed, such as a commit. Each revision is downloaded only once.
   */
  releases: Record<string, string>;
  /** Set if workers download the content. */
  remote?: {
    /** The Product that holds the credentials. */
    product: string;
    /** The `files` of all parts that have this source. */
    files: string[];
    /** The `kustomize` of those parts. */
    kustomize: string[];
    /** Whether one of those parts sets neither, and so needs the whole release. */
    whole: boolean;
  };
}

const versionsObject = z
  .strictObject({
    channel: createHttpUrlSchema('https://update.k3s.io/v1-release/channels')
      .optional()
      .describe("A channel that redirects to its version, a channel server's list, or a channels.yaml."),
    kdm: z
      .string()
      .min(1)
      .optional()
      .describe("Rancher's metadata: an address, or a file that the CLI reads."),
    graph: z
      .string()
      .min(1)
      .optional()
      .describe("OpenShift's update graph: an update service's address, or a file that the CLI reads."),
    digest: digestSchema.optional().describe('The digest of the uploaded file. Set by the CLI.'),
    distribution: z.enum(['rke', 'k3s', 'rke2']).optional(),
    rancher: z
      .string()
      .regex(/^v?\d+(?:\.\d+){0,2}(?:-[-.\da-zA-Z]+)?$/, 'must be a Rancher version such as 2.5.0')
      .optional()
      .describe('Limit the releases to those that this Rancher version supports. Default: every release.'),
    api: githubApi,
    ...credentialFields,
  })
  .superRefine((versions, context) => {
    const reportIssue = (path: string[], message: string): void =>
      context.addIssue({ code: 'custom', path, message });
    const { channel, kdm, graph, distribution } = versions;
    if ([channel, kdm, graph].filter(Boolean).length !== 1)
      return reportIssue([], 'needs one of channel, kdm, graph');
    if (kdm && !distribution) reportIssue(['distribution'], 'is required with kdm: rke, k3s or rke2');
    const document = kdm ?? graph;
    if (document && isUrl(document)) {
      const { error } = createHttpUrlSchema('https://releases.example.com/data.json').safeParse(document);
      if (error) reportIssue([kdm ? 'kdm' : 'graph'], error.issues[0]?.message ?? '');
    }
    const kindsByField = {
      digest: ['kdm', 'graph'],
      distribution: ['kdm'],
      rancher: ['kdm'],
      api: ['channel'],
    };
    for (const [field, kinds] of Object.entries(kindsByField)) {
      if (field in versions && !kinds.some((kind) => kind in versions))
        reportIssue([field], `is only for ${kinds.join(' and ')}`);
    }
  });

export const versionsSchema = z.union([z.array(z.string().min(1)).min(1).max(10_000), versionsObject]);
export type Versions = z.infer<typeof versionsSchema>;

/** The `versions` that workers must read. */
export type VersionsSource = Exclude<Versions, string[]>;

export function isUrl(text: string): boolean {
  return /^[a-z][a-z\d+]+:\/\//i.test(text);
}

/** The file that `versions` names, which the CLI uploads. */
export function getVersionsFile(versions: Versions | undefined): string | undefined {
  const document = Array.isArray(versions) ? undefined : (versions?.kdm ?? versions?.graph);
  return document && !isUrl(document) ? document : undefined;
}

/** The resolved `versions` of a Product, and the release metadata from its sources. */
export interface VersionAvailability {
  /** Absent if the Product has no `versions`. Used by parts whose source cannot list releases. */
  versions?: string[];
  /** Whether only `versions` may be installed, even if a source has other releases. */
  exclusive?: boolean;
  /** Recognized on clusters, but never a target. */
  unsupported?: string[];
  /** Marked as pre-releases by their source, regardless of their names. */
  prereleases?: string[];
  /** Versions by channel name. */
  channels?: Record<string, string>;
  graph?: UpdateGraph;
}

/** The latest listing of a source, or of a Product's `versions`. */
export interface StoredListing {
  /** Revisions by version. */
  releases: Record<string, string>;
  /** For each excluded name, the reason why it is not a release. */
  setAside: Record<string, string>;
  offer: VersionAvailability;
  /** Lets a rate-limited source confirm this listing with one request. */
  fingerprint?: string;
}

/** Keyed by `getListingKey`. */
export type ListingCache = Record<string, StoredListing>;
