import { dirname } from 'node:path';
import { checkKubeconfig, UserError } from '#model';
import type { SchemaNode } from './type-coercion.js';
import { formatPath, resolvePath, readBytes, readText, STANDARD_INPUT } from './read-file.js';
import { parseYaml } from './yaml.js';

export type KubeconfigFields = Record<string, unknown>;
type Section = 'cluster' | 'user' | 'context';

/** A parsed kubeconfig. Many Clusters may share one, each with its own context. */
export interface Kubeconfig {
  content: KubeconfigFields;
  /** Keyed by section and name, as in `user admin`. */
  entries: Map<string, KubeconfigFields[]>;
  directory: string;
}

/** The part of a kubeconfig that is sent to the hub. */
export interface ClusterCredentials {
  kubeconfig: string;
  context: string;
}

const BOOLEAN_SCHEMA: SchemaNode = { type: 'boolean' };
const buildSectionSchema = (section: Section, properties: Record<string, SchemaNode>): SchemaNode => ({
  items: { properties: { [section]: { properties } } },
});

/** All other values are strings. */
const KUBECONFIG_SCHEMA: SchemaNode = {
  properties: {
    clusters: buildSectionSchema('cluster', {
      'insecure-skip-tls-verify': BOOLEAN_SCHEMA,
      'disable-compression': BOOLEAN_SCHEMA,
    }),
    users: buildSectionSchema('user', { exec: { properties: { provideClusterInfo: BOOLEAN_SCHEMA } } }),
  },
};

// `KubeConfig` of @kubernetes/client-node is not a substitute: it drops `tokenFile` and `as-groups`, parses
// the name `1.10` as a number, and quotes the file's lines, with any credentials, in syntax errors.
export async function readKubeconfig(path: string): Promise<Kubeconfig> {
  return parseKubeconfig(formatPath(path), await readText(path), dirname(path));
}

/** Reads the value of `--kubeconfig`: a path, or `-` for standard input. */
export function readKubeconfigFlag(path: string): Promise<Kubeconfig> {
  return readKubeconfig(path === STANDARD_INPUT ? STANDARD_INPUT : resolvePath('.', path));
}

export function parseKubeconfig(label: string, text: string, directory: string): Kubeconfig {
  const [source, second] = parseYaml(label, text);
  if (second) {
    throw new UserError(
      'invalid',
      `${second.getLocation()}: a second YAML document starts here, and a kubeconfig has one. Put each in a file of its own.`,
    );
  }
  const content = source?.read(KUBECONFIG_SCHEMA);
  if (isRecord(content) && 'clusters' in content)
    return { content, entries: indexEntries(content), directory };
  throw new UserError(
    'invalid',
    `${label} is not a kubeconfig: it lists no clusters. Name the file that kubectl uses.`,
  );
}

/**
 * Returns a kubeconfig with one context and its files inlined, like `kubectl config view --minify --flatten`.
 * `logIn` replaces its user.
 */
export async function flattenKubeconfig(
  { content, entries, directory }: Kubeconfig,
  contextName: string | undefined,
  logIn?: (user: KubeconfigFields, cluster: KubeconfigFields) => Promise<KubeconfigFields>,
): Promise<ClusterCredentials> {
  const { contexts } = content;
  const onlyContext =
    Array.isArray(contexts) && contexts.length === 1 ? (contexts[0] as KubeconfigFields | null) : undefined;
  const name = contextName ?? (content['current-context'] || onlyContext?.name);
  const context = entries.get(`context ${name}`)?.[0]?.context;
  const minified: KubeconfigFields = { ...content };
  const selectEntry = async (section: Section, entryName: unknown): Promise<KubeconfigFields | undefined> => {
    const matches = entries.get(`${section} ${entryName}`) ?? [];
    // A missing or duplicate entry is left unchanged, so that validation reports it.
    if (matches.length !== 1) return undefined;
    const fields = await inlineFiles(matches[0]?.[section], directory);
    minified[`${section}s`] = [{ name: entryName, [section]: fields }];
    return isRecord(fields) ? fields : undefined;
  };
  if (isRecord(context)) {
    await selectEntry('context', name);
    const cluster = await selectEntry('cluster', context.cluster);
    const user = await selectEntry('user', context.user);
    if (logIn && cluster && user) minified.users = [{ name: context.user, user: await logIn(user, cluster) }];
  }
  // Only the hub knows which exec plugins it allows.
  const checked = checkKubeconfig(JSON.stringify(minified), contextName, () => true);
  return { kubeconfig: checked.text, context: checked.context };
}

async function inlineFiles(fields: unknown, directory: string): Promise<unknown> {
  if (!isRecord(fields)) return fields;
  const { tokenFile, ...result } = fields;
  for (const field of ['certificate-authority', 'client-certificate', 'client-key']) {
    const path = result[field];
    if (typeof path !== 'string') continue;
    delete result[field];
    if (path && !result[`${field}-data`]) {
      result[`${field}-data`] = (await readBytes(resolvePath(directory, path))).toString('base64');
    }
  }
  if (typeof tokenFile === 'string' && tokenFile) {
    const path = resolvePath(directory, tokenFile);
    result.token = (await readText(path)).trim();
    if (!result.token)
      throw new UserError('invalid', `The token file ${path} is empty. Put the token in it.`);
  }
  return result;
}

function indexEntries(content: KubeconfigFields): Kubeconfig['entries'] {
  const index: Kubeconfig['entries'] = new Map();
  for (const section of ['cluster', 'user', 'context']) {
    for (const entry of [content[`${section}s`]].flat().filter(isRecord)) {
      const key = `${section} ${entry.name}`;
      if (!index.get(key)?.push(entry)) index.set(key, [entry]);
    }
  }
  return index;
}

function isRecord(value: unknown): value is KubeconfigFields {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
