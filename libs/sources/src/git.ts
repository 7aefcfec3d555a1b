import { mkdir, mkdtempDisposable, writeFile } from 'node:fs/promises';
import { isIP } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type Authorization, buildAuthorization, resolveAllowedAddresses, formatUrl } from '#http';
import { LIMITS, getErrorMessage, UserError, type ResolvedSource } from '#model';
import { runSubprocess, SubprocessError } from '#runtime/subprocess';
import { createSizeLimitError, unpackArchive } from './archive.js';
import { createFileFilter } from './file-filter.js';
import { createReplacedError, createContentError } from './responses.js';
import type { SourceContext, SourceReader } from './source.js';
import { withoutPrefix } from './tags.js';

const REFS_PATH = '/info/refs?service=git-upload-pack';
/** A line of the smart protocol starts with four digits of length; one of the dumb protocol has none. */
const TAG = /^(?:[\da-f]{4})??([\da-f]{40}|[\da-f]{64})[ \t]refs\/tags\/([^\s\0^]+)(?:\^\{\})?(?:\0.*)?$/gm;
const INHERITED_ENV = /^(?:PATH|SSL_CERT_(?:FILE|DIR)|GIT_SSL_CA(?:INFO|PATH)|(?:https?|no)_proxy)$/i;

interface Remote {
  /** After redirects. */
  url: URL;
  authorization?: Authorization;
  /** Tag to commit. */
  tags: Record<string, string>;
}

/** Fetches the ref advertisement with `HttpClient`, so that its redirect and credential rules apply to git too. */
async function fetchRefs(
  source: ResolvedSource,
  { http, credentials, signal }: SourceContext,
): Promise<Remote> {
  const address = String(source.git).replace(/\/+$/, '');
  // Git servers accept a token as the password.
  const { username = 'git', token, password = token } = credentials;
  const authorization = buildAuthorization(address, { username, password });
  const response = await http.get(address + REFS_PATH, { signal, authorization, revalidate: true });
  const text = response.body.toString();
  const isSmart = /^[\da-f]{4}# service=git-upload-pack\n/.test(text);
  if (isSmart ? !text.endsWith('0000') : !/^[\da-f]{40,}\trefs\//.test(text))
    throw createContentError(response, 'a git repository');

  // An annotated tag is followed by its peeled commit, which overwrites the entry.
  const lines = text.replace(/^(.*\n)0000/, '$1');
  const tags = Object.fromEntries([...lines.matchAll(TAG)].map(([, commit = '', tag = '']) => [tag, commit]));
  const url = new URL(formatUrl(response.url).replace(/\/info\/refs$/, ''));
  return { url, tags, authorization: authorization?.origin === url.origin ? authorization : undefined };
}

/** Configures git only through environment variables, which other users of the host cannot read. */
async function buildGitEnv({ url, authorization }: Remote, directory: string): Promise<NodeJS.ProcessEnv> {
  const inherited = Object.entries(process.env).filter(([name]) => INHERITED_ENV.test(name));
  const settings = [
    ['http.followRedirects', 'false'],
    ['http.lowSpeedLimit', '1'],
    ['http.lowSpeedTime', '60'],
  ];
  if (authorization) settings.push(['http.extraHeader', `Authorization: ${authorization.header}`]);
  const isProxied = inherited.some(([name, value]) => value && /^https?_proxy$/i.test(name));
  if (!isProxied && !isIP(url.hostname.replace(/^\[|\]$/g, ''))) {
    const resolved = await resolveAllowedAddresses(url.hostname).catch((error: unknown) => {
      throw new UserError('unavailable', `${url.host} cannot be reached: ${getErrorMessage(error)}.`);
    });
    const addresses = resolved.map(({ address, family }) => (family === 6 ? `[${address}]` : address));
    const port = url.port || (url.protocol === 'https:' ? 443 : 80);
    settings.push(['http.curloptResolve', `${url.hostname}:${port}:${addresses.join(',')}`]);
  }
  return {
    ...Object.fromEntries(inherited),
    HOME: directory,
    GIT_DIR: directory,
    GIT_CONFIG_NOSYSTEM: '1',
    GIT_TERMINAL_PROMPT: '0',
    GIT_ALLOW_PROTOCOL: 'http:https',
    GIT_CONFIG_COUNT: String(settings.length),
    ...Object.fromEntries(
      settings.flatMap(([key, value], index) => [
        [`GIT_CONFIG_KEY_${index}`, key],
        [`GIT_CONFIG_VALUE_${index}`, value],
      ]),
    ),
  };
}

async function fetchArchive(remote: Remote, commit: string, signal: AbortSignal): Promise<Buffer> {
  await using temporary = await mkdtempDisposable(join(tmpdir(), 'fleetstep-git-'));
  const cwd = temporary.path;
  const env = await buildGitEnv(remote, cwd);
  // On SIGTERM, git also stops its transport helper.
  const options = { env, signal, cwd, maxOutputBytes: LIMITS.downloadBytes, killSignal: 'SIGTERM' } as const;
  const runGit = (...args: string[]): Promise<Buffer> => runSubprocess('git', args, options);
  const objectFormat = commit.length > 40 ? 'sha256' : 'sha1';
  await runGit('init', '--quiet', '--bare', '--template=', `--object-format=${objectFormat}`);
  // The repository's .gitattributes could omit files from the archive, or rewrite them.
  await mkdir(join(cwd, 'info'), { recursive: true });
  await writeFile(join(cwd, 'info', 'attributes'), '* -export-ignore -export-subst -text -ident\n');
  await runGit('fetch', '--quiet', '--no-tags', '--depth=1', remote.url.href, commit);
  return await runGit('archive', '--format=tar.gz', '-1', '--prefix=tree/', commit);
}

function toUserError(error: SubprocessError | NodeJS.ErrnoException, remote: Remote): UserError {
  if (error.code === 'ENOENT') {
    return new UserError(
      'unavailable',
      'a git source needs git, which is not on the PATH of the workers. Install it.',
    );
  }
  const isSubprocessError = error instanceof SubprocessError;
  if (isSubprocessError && error.reason === 'output-limit') return createSizeLimitError();
  const stderr = isSubprocessError ? error.stderr.trim() : '';
  const detail = stderr.split('\n').at(-1)?.slice(0, 300) || error.code;
  return new UserError(
    'unavailable',
    `git could not fetch it from ${formatUrl(remote.url)} (${detail}). Try again.`,
  );
}

/** Any git repository that is served over HTTP. Listing does not need the git executable; downloading does. */
export const gitReader: Required<SourceReader> = {
  list: async (source, context) =>
    withoutPrefix(source, { releases: (await fetchRefs(source, context)).tags }),

  async download(source, { revision }, context) {
    const remote = await fetchRefs(source, context);
    const archive = await fetchArchive(remote, revision, context.signal).catch(
      (error: NodeJS.ErrnoException) => {
        context.signal.throwIfAborted();
        if (error instanceof UserError) throw error;
        throw Object.values(remote.tags).includes(revision)
          ? toUserError(error, remote)
          : createReplacedError();
      },
    );
    return unpackArchive(archive, { filter: createFileFilter(source) });
  },
};
