import { FAILSAFE_SCHEMA, load } from 'js-yaml';
import { z } from 'zod';
import { buildAuthorization, type GetOptions, type HttpResponse, formatUrl } from '#http';
import { findClosestMatch, UserError, type ReleaseFiles, type ResolvedSource } from '#model';
import { unpackArchive } from './archive.js';
import { OciRegistry } from './oci.js';
import { createReplacedError, createContentError, verifyDigest } from './responses.js';
import type { SourceContext, SourceReader } from './source.js';

const entrySchema = z.object({
  version: z.string(),
  digest: z.string().nullish(),
  urls: z.array(z.string()).min(1),
});
type IndexEntry = z.infer<typeof entrySchema>;

/** An index can be tens of megabytes. An unchanged one is the same response object, and is parsed once. */
const parsedIndexes = new WeakMap<HttpResponse, Map<string, IndexEntry[]>>();

function getIndexEntries(response: HttpResponse, name: string): IndexEntry[] {
  const entriesByChart = parsedIndexes.get(response) ?? new Map<string, IndexEntry[]>();
  parsedIndexes.set(response, entriesByChart);
  const entries = entriesByChart.get(name) ?? parseIndex(response, name);
  entriesByChart.set(name, entries);
  return entries;
}

function parseIndex(response: HttpResponse, name: string): IndexEntry[] {
  let charts: Record<string, unknown>;
  try {
    const index = load(new TextDecoder().decode(response.body), { schema: FAILSAFE_SCHEMA, json: true });
    charts = z.object({ entries: z.record(z.string(), z.unknown()) }).parse(index).entries;
  } catch {
    throw createContentError(response, "a Helm repository's index");
  }
  const entries = charts[name];
  if (Array.isArray(entries)) return entries.flatMap((entry) => entrySchema.safeParse(entry).data ?? []);
  const suggestion = findClosestMatch(name, Object.keys(charts));
  throw new UserError(
    'not-found',
    `${formatUrl(response.url)} has no chart "${name}"${suggestion ? `; did you mean "${suggestion}"?` : '.'} A chart is its repository's URL, "/" and its name.`,
  );
}

async function readIndex(
  source: ResolvedSource,
  { http, credentials, signal }: SourceContext,
): Promise<{ address: string; options: GetOptions; entries: IndexEntry[] }> {
  const chartReader = String(source.chart).replace(/\/+(?=$|\?)/, '');
  const { pathname, search } = new URL(chartReader);
  const address = new URL(`index.yaml${search}`, chartReader).href;
  const options = { signal, authorization: buildAuthorization(address, credentials) };
  const response = await http.get(address, { ...options, revalidate: true });
  return {
    address,
    options,
    entries: getIndexEntries(response, pathname.slice(pathname.lastIndexOf('/') + 1)),
  };
}

async function unpackChart(archive: Buffer): Promise<ReleaseFiles> {
  const files = await unpackArchive(archive);
  if (files.has('Chart.yaml')) return files;
  throw new UserError(
    'invalid',
    'its archive has no Chart.yaml, so it is not a Helm chart. Check the source.',
  );
}

function isOci({ chart: chartReader = '' }: ResolvedSource): boolean {
  return chartReader.startsWith('oci://');
}

/** A Helm chart, from a repository or an OCI registry. A release's content is the unpacked chart. */
export const chartReader: Required<SourceReader> = {
  async list(source, context) {
    if (isOci(source)) {
      const versions = await new OciRegistry(source, context).listVersions();
      return { releases: Object.fromEntries(versions.map((version) => [version, ''])) };
    }
    const { entries } = await readIndex(source, context);
    return { releases: Object.fromEntries(entries.map(({ version, digest }) => [version, digest ?? ''])) };
  },

  async download(source, { version, revision }, context) {
    if (isOci(source)) return unpackChart(await new OciRegistry(source, context).pullChart(version));
    const { address, options, entries } = await readIndex(source, context);
    const entry = entries.find((item) => item.version === version && (item.digest ?? '') === revision);
    const [link = ''] = entry?.urls ?? [];
    if (!entry || !URL.canParse(link, address)) throw createReplacedError();
    if (link.startsWith('oci://')) {
      throw new UserError(
        'invalid',
        `the repository stores it in an OCI registry. Use chart: ${link.replace(/:[^:/]*$/, '')}`,
      );
    }
    const archive = new URL(link, address);
    // As in Helm, a relative URL inherits the repository URL's query, which may be a signature.
    if (!URL.canParse(link) && archive.origin === new URL(address).origin)
      archive.search = new URL(address).search;
    return unpackChart(
      verifyDigest(await context.http.get(archive.href, { ...options, skipDecompression: true }), revision),
    );
  },
};
