import { setMaxListeners } from 'node:events';
import { buildAuthorization, formatUrl } from '#http';
import { isUrl, unpackRelease, UserError, type VersionAvailability, type VersionsSource } from '#model';
import { parseDocuments } from '#objects';
import { isVersion } from '#versions';
import { resolveChannels, findChannelRepository } from './channels.js';
import { GitHubRepository } from './github.js';
import { mergeGraphs, parseGraph, fetchChannelGraphs } from './update-graph.js';
import { getKdmVersions } from './rancher-metadata.js';
import type { SourceContext } from './source.js';

interface VersionSourceContext extends SourceContext {
  load(digest: string): Promise<Buffer>;
  /** The releases of the Product's sources, for channels that name no repository. */
  candidates: string[];
}

/** Fetches the versions that a channel, Rancher's metadata or an update graph makes available. */
export async function fetchAvailableVersions(
  versions: VersionsSource,
  context: VersionSourceContext,
): Promise<{ offer: VersionAvailability; cooldownMs?: number }> {
  if (versions.channel) return readChannel(versions.channel, versions.api, context);
  const { kdm, graph, digest = '', distribution = 'rke', rancher } = versions;
  const { http, credentials, signal, load } = context;
  const location = kdm ?? graph ?? '';
  const name = isUrl(location) ? formatUrl(location) : location;
  const readContent = async (from: string): Promise<Buffer> => {
    if (!isUrl(from)) return [...(await unpackRelease(await load(digest))).files.values()][0] ?? Buffer.of();
    const authorization = buildAuthorization(from, credentials);
    const headers = graph ? { accept: 'application/json' } : undefined;
    return (await http.get(from, { signal, authorization, headers, revalidate: true })).body;
  };
  if (kdm)
    return {
      offer: getKdmVersions(parseFirstDocument(await readContent(kdm), name), {
        name,
        distribution,
        rancher,
      }),
    };

  // Several channels are read at once.
  setMaxListeners(0, signal);
  const readGraph = async (from: string): Promise<ReturnType<typeof parseGraph>> =>
    parseGraph(await readContent(from), name);
  const graphs = isUrl(location)
    ? await fetchChannelGraphs(location, readGraph)
    : [await readGraph(location)];
  return { offer: mergeGraphs(graphs, name) };
}

async function readChannel(
  address: string,
  api: string | undefined,
  context: VersionSourceContext,
): Promise<{ offer: VersionAvailability; cooldownMs?: number }> {
  const { http, credentials, signal } = context;
  const options = {
    signal,
    authorization: buildAuthorization(address, credentials),
    headers: { accept: 'application/json, */*' },
  };
  let response = await http.get(address, { ...options, accept: [302] });
  if (response.status === 302) {
    const version = getLastSegment(response.headers.location ?? '');
    if (isVersion(version))
      return { offer: { versions: [version], channels: { [getLastSegment(address)]: version } } };
    // A file may be behind a redirect too.
    response = await http.get(address, options);
  }

  const document = parseFirstDocument(response.body, formatUrl(address));
  const github = findChannelRepository(document);
  // The channel's credentials are sent only to the channel's origin.
  const isSameOrigin = api !== undefined && new URL(api).origin === new URL(address).origin;
  const repository =
    github &&
    new GitHubRepository({ github, api }, { http, signal, credentials: isSameOrigin ? credentials : {} });
  const candidates = repository
    ? (await repository.releases()).filter(({ prerelease }) => !prerelease).map(({ tag_name }) => tag_name)
    : context.candidates;
  return {
    offer: resolveChannels(document, formatUrl(address), candidates),
    cooldownMs: repository ? repository.cooldownMs : undefined,
  };
}

function getLastSegment(address: string): string {
  const segment = /([^/]*)\/*$/.exec(address.replace(/[?#].*/, ''))?.[1] ?? '';
  return segment.replace(/%2b/gi, '+');
}

function parseFirstDocument(content: Buffer, name: string): unknown {
  const text = new TextDecoder().decode(content);
  if (/^\s*</.test(text)) throw new UserError('invalid', `${name} is a web page. Name the raw file.`);
  return parseDocuments(text, name).find((document) => document !== null);
}
