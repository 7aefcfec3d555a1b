import { X509Certificate } from 'node:crypto';
import * as yaml from 'js-yaml';
import { z } from 'zod';
import { UserError } from './errors.js';
import { LIMITS } from './limits.js';
import { formatList } from './collections.js';
import { formatIssue, findClosestMatch, validateSchema, ValidationError } from './validate.js';

export interface CheckedKubeconfig {
  /** JSON with one context, its cluster and its user, rebuilt from the allowed fields. */
  text: string;
  context: string;
  /** Safe to show. */
  server: string;
  /** The expiry of the client certificate or token, if it has one. */
  expiresAt?: string;
}

const { types } = yaml as unknown as { types: Record<'null' | 'bool' | 'merge', yaml.Type> };
/** No field is numeric, so a name or password of digits is parsed as a string. */
const YAML_SCHEMA = yaml.FAILSAFE_SCHEMA.extend({ implicit: [types.null, types.bool, types.merge] });

const FILE_FIELDS: Record<string, string> = {
  'certificate-authority': 'certificate-authority-data',
  'client-certificate': 'client-certificate-data',
  'client-key': 'client-key-data',
  tokenFile: 'token',
};

/** Other variables, such as PATH or LD_PRELOAD, would let an allowed plugin run arbitrary code. */
const EXEC_VARIABLES = ['AWS_PROFILE', 'AWS_REGION', 'AWS_DEFAULT_REGION', 'AWS_STS_REGIONAL_ENDPOINTS'];

const CREDENTIAL_HINT = "give it a service account's token or a client certificate";
const REDACTED_MESSAGE =
  'was left out when the file was printed; use "kubectl config view --raw --minify --flatten"';

const secretSchema = z.string().refine((value) => !['REDACTED', 'DATA+OMITTED'].includes(value), {
  error: REDACTED_MESSAGE,
  abort: true,
});
const pemSchema = secretSchema.refine(
  (value) => Buffer.from(value, 'base64').includes('-----BEGIN '),
  'must be a PEM file in base64',
);

const clusterFields = z.strictObject({
  server: z.string(),
  'certificate-authority-data': pemSchema.optional(),
  'insecure-skip-tls-verify': z.boolean().optional(),
  'tls-server-name': z.string().optional(),
  'proxy-url': z
    .url({ protocol: /^(?:https?|socks5)$/, error: 'must be an http, https or socks5 URL' })
    .optional(),
  'disable-compression': z.boolean().optional(),
});

const userFields = z.strictObject({
  token: secretSchema
    .trim()
    .regex(/^[ -~]+$/, 'must be on one line')
    .optional(),
  'client-certificate-data': pemSchema.optional(),
  'client-key-data': pemSchema.optional(),
  username: z.string().optional(),
  password: secretSchema.optional(),
  as: z.string().optional(),
  'as-uid': z.string().optional(),
  'as-groups': z.array(z.string()).optional(),
  'as-user-extra': z.record(z.string(), z.array(z.string())).optional(),
  exec: z
    .strictObject({
      apiVersion: z.string(),
      command: z.string(),
      args: z.array(z.string()).nullish(),
      env: z.array(z.strictObject({ name: z.enum(EXEC_VARIABLES), value: z.string() })).nullish(),
      installHint: z.string().nullish(),
      interactiveMode: z.enum(['Never', 'IfAvailable']).nullish(),
      provideClusterInfo: z.boolean().nullish(),
    })
    .optional(),
});

const contextFields = z.object({ cluster: z.string(), user: z.string().optional() });

const entries = z.array(z.looseObject({ name: z.string() })).nullish();
const fileSchema = z.object({
  clusters: entries,
  users: entries,
  contexts: entries,
  'current-context': z.string().nullish(),
});
type File = z.infer<typeof fileSchema>;
type Section = 'cluster' | 'user' | 'context';

/**
 * Reduces a kubeconfig to one context. Throws if it would make the hub read a file, or run a command that
 * `isCommandAllowed` rejects. Only the returned `text` is safe to pass to a Kubernetes client.
 */
export function checkKubeconfig(
  text: string,
  contextName?: string,
  isCommandAllowed: (command: string) => boolean = () => false,
): CheckedKubeconfig {
  const file = parseKubeconfig(text);
  const name = contextName ?? getDefaultContext(file);
  const context = validateSection(contextFields, getEntryFields(file, 'context', name), `context "${name}"`);
  const cluster = validateSection(
    clusterFields,
    getEntryFields(file, 'cluster', context.cluster),
    `cluster "${context.cluster}"`,
  );
  const user = context.user
    ? validateSection(userFields, getEntryFields(file, 'user', context.user), `user "${context.user}"`)
    : {};

  if (user.exec && !isCommandAllowed(user.exec.command)) {
    throw createKubeconfigError(
      `would make the hub run "${user.exec.command}". Instead ${CREDENTIAL_HINT}, or list the command in FLEETSTEP_EXEC_PLUGINS on the hub`,
    );
  }
  if (!user['client-certificate-data'] !== !user['client-key-data']) {
    throw createKubeconfigError('needs both client-certificate-data and client-key-data, or neither');
  }
  if (cluster['insecure-skip-tls-verify'] && cluster['certificate-authority-data']) {
    throw createKubeconfigError('has both a certificate authority and insecure-skip-tls-verify. Remove one');
  }
  const server = getServerUrl(cluster, user);
  const expiresAt = getCredentialExpiry(user)?.toISOString();
  return {
    text: JSON.stringify({
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': name,
      contexts: [{ name, context: { cluster: name, user: name } }],
      clusters: [{ name, cluster: { ...cluster, server } }],
      users: [{ name, user }],
    }),
    context: name,
    server,
    ...(expiresAt && { expiresAt }),
  };
}

function parseKubeconfig(text: string): File {
  if (Buffer.byteLength(text) > LIMITS.resourceBytes) {
    throw createKubeconfigError(
      'is larger than 4 MiB. Keep one context, with "kubectl config view --raw --minify --flatten"',
    );
  }
  const value = loadYaml(text);
  checkExpansion(value);
  if (typeof value !== 'object' || value === null || Array.isArray(value)) {
    throw createKubeconfigError(
      'contains no clusters, users or contexts. Pass the text of a kubeconfig; the hub opens no path',
    );
  }
  return validateSection(fileSchema, value, 'top level');
}

function loadYaml(text: string): unknown {
  try {
    return yaml.load(text, { schema: YAML_SCHEMA, maxDepth: LIMITS.yamlDepth } as yaml.LoadOptions);
  } catch (error) {
    if (!(error instanceof yaml.YAMLException)) throw error;
    if (!error.mark)
      throw createKubeconfigError(
        'contains several YAML documents. Merge them with "kubectl config view --flatten"',
      );
    // The full message quotes the line, and `reason` may end in a token from it. Either could be a credential.
    const cause = error.reason.replace(/ *["!:(].*/s, '');
    throw createKubeconfigError(`is not valid YAML at line ${error.mark.line + 1} (${cause}). Fix that line`);
  }
}

function checkExpansion(value: unknown): void {
  let remainingBytes = LIMITS.resourceBytes;
  const countBytes = (node: unknown, depth: number): void => {
    remainingBytes -= typeof node === 'string' ? node.length + 1 : 1;
    if (remainingBytes < 0 || depth > LIMITS.yamlDepth)
      throw createKubeconfigError(
        'has YAML aliases that expand too far. Replace the aliases with their values',
      );
    if (typeof node === 'object' && node !== null)
      for (const item of Object.values(node)) countBytes(item, depth + 1);
  };
  countBytes(value, 0);
}

function getDefaultContext(file: File): string {
  if (file['current-context']) return file['current-context'];
  const names = (file.contexts ?? []).map(({ name }) => name);
  if (names.length > 1)
    throw createKubeconfigError(
      `has no current context. Name one of ${formatList(names, 10)} with --context or spec.context`,
    );
  if (names[0] === undefined)
    throw createKubeconfigError('has no contexts. Check that it is the file that kubectl uses');
  return names[0];
}

/** The fields of the entry `name`, without empty fields and `extensions`. */
function getEntryFields(file: File, section: Section, name: string): object {
  const all = file[`${section}s`] ?? [];
  const matches = all.filter((candidate) => candidate.name === name);
  if (matches.length > 1)
    throw createKubeconfigError(
      `has ${matches.length} ${section}s named "${name}". Rename or remove all but one`,
    );
  if (!matches[0]) {
    const names = all.map((candidate) => candidate.name);
    const suggestion = findClosestMatch(name, names);
    throw createKubeconfigError(
      `has no ${section} named "${name}". ${suggestion ? `Use "${suggestion}"` : `It has ${formatList(names, 10) || 'none'}`}`,
    );
  }
  const fields = Object.entries(matches[0][section] ?? {}).filter(
    ([field, value]) => field !== 'extensions' && value !== null && value !== '',
  );
  for (const [field] of fields) {
    if (field === 'auth-provider')
      throw createKubeconfigError(
        `uses an auth-provider, which the hub does not run. Instead ${CREDENTIAL_HINT}`,
      );
    if (Object.hasOwn(FILE_FIELDS, field)) {
      throw createKubeconfigError(
        `names a file in ${field}, and the hub opens none. Put its content in ${FILE_FIELDS[field]}, as "fleetstep cluster add" does`,
      );
    }
  }
  return Object.fromEntries(fields);
}

function validateSection<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  location: string,
): z.output<Schema> {
  try {
    return validateSchema(schema, value);
  } catch (error) {
    if (!(error instanceof ValidationError)) throw error;
    throw new UserError(
      'invalid',
      `In the kubeconfig's ${location}, ${error.issues.map(formatIssue).join('; ')}`,
    );
  }
}

type User = z.infer<typeof userFields>;

/** As in kubectl, a bare host:port is https if anything about TLS is set. */
function getServerUrl(cluster: z.infer<typeof clusterFields>, user: User): string {
  const tls =
    cluster['certificate-authority-data'] ??
    user['client-certificate-data'] ??
    cluster['insecure-skip-tls-verify'];
  const address = cluster.server.includes('://')
    ? cluster.server
    : `${tls ? 'https' : 'http'}://${cluster.server}`;
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search) {
    throw createKubeconfigError('has a server that is not a plain address. Write it as https://HOST:PORT');
  }
  return url.origin + url.pathname.replace(/\/$/, '');
}

function getCredentialExpiry(user: User): Date | undefined {
  const certificate = user['client-certificate-data'];
  if (certificate) {
    try {
      return new Date(new X509Certificate(Buffer.from(certificate, 'base64')).validTo);
    } catch {
      throw createKubeconfigError(
        'has client-certificate-data that is not a certificate. Export the kubeconfig again',
      );
    }
  }
  const claims = Buffer.from(user.token?.split('.')[1] ?? '', 'base64url').toString();
  const seconds = /"exp":\s*(\d{1,11})\b/.exec(claims)?.[1];
  return seconds ? new Date(Number(seconds) * 1000) : undefined;
}

function createKubeconfigError(cause: string): UserError {
  return new UserError('invalid', `The kubeconfig ${cause}.`);
}
