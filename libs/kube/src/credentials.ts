import { runSubprocess, SubprocessError } from '#runtime/subprocess';
import { UnreachableError } from './errors.js';
import type { ClusterEntry, ExecEntry, KubeconfigContext, UserEntry } from './kubeconfig.js';

export interface Credential {
  headers: Record<string, string | string[]>;
  cert?: string;
  key?: string;
  /** Epoch milliseconds. */
  expiresAt: number;
}

interface PluginStatus {
  token?: string;
  clientCertificateData?: string;
  clientKeyData?: string;
  expirationTimestamp?: string;
}

const PLUGIN_TIMEOUT_MS = 30_000;
/** Time to sign in through a browser. */
const INTERACTIVE_TIMEOUT_MS = 300_000;

export function decodeBase64(data: string | undefined): string | undefined {
  return data && Buffer.from(data, 'base64').toString();
}

export async function resolveCredential({ cluster, user }: KubeconfigContext): Promise<Credential> {
  const issued = user.exec && !user.token ? await runCredentialPlugin(user.exec, cluster) : {};
  const token = user.token ?? issued.token;
  const basic = user.username && Buffer.from(`${user.username}:${user.password ?? ''}`).toString('base64');
  return {
    headers: {
      ...(basic && { authorization: `Basic ${basic}` }),
      ...(token && { authorization: `Bearer ${token}` }),
      ...buildImpersonationHeaders(user),
    },
    cert: decodeBase64(user['client-certificate-data']) ?? issued.clientCertificateData,
    key: decodeBase64(user['client-key-data']) ?? issued.clientKeyData,
    expiresAt: issued.expirationTimestamp ? Date.parse(issued.expirationTimestamp) : Infinity,
  };
}

function buildImpersonationHeaders(user: UserEntry): Credential['headers'] {
  const extra = Object.entries(user['as-user-extra'] ?? {}).map(
    ([key, values]) => [`impersonate-extra-${encodeURIComponent(key)}`, values] as const,
  );
  return {
    ...(user.as && { 'impersonate-user': user.as }),
    ...(user['as-uid'] && { 'impersonate-uid': user['as-uid'] }),
    ...(user['as-groups']?.length && { 'impersonate-group': user['as-groups'] }),
    ...Object.fromEntries(extra),
  };
}

/** Set `isInteractive` when a user runs the plugin locally: it forwards stderr and extends the timeout. */
export async function runCredentialPlugin(
  exec: ExecEntry,
  cluster: Partial<ClusterEntry>,
  { isInteractive = false } = {},
): Promise<PluginStatus> {
  const request = {
    apiVersion: exec.apiVersion,
    kind: 'ExecCredential',
    spec: { interactive: false, ...(exec.provideClusterInfo && { cluster }) },
  };
  const env = Object.fromEntries([
    ...Object.entries(process.env).filter(([name]) => !name.startsWith('FLEETSTEP_')),
    ...(exec.env ?? []).map(({ name, value }) => [name, value]),
    ['KUBERNETES_EXEC_INFO', JSON.stringify(request)],
  ]) as NodeJS.ProcessEnv;
  const createError = (cause: string): Error =>
    new UnreachableError(
      `The credential plugin "${exec.command}" ${cause}. Run it ${isInteractive ? 'yourself' : 'on the worker'} to see why.`,
    );

  const stdout = await runSubprocess(exec.command, exec.args ?? [], {
    env,
    timeoutMs: isInteractive ? INTERACTIVE_TIMEOUT_MS : PLUGIN_TIMEOUT_MS,
    forwardStderr: isInteractive,
  }).catch((error: unknown) => {
    if (!(error instanceof SubprocessError)) throw error;
    // The plugin's output may contain a credential, so the message omits it.
    const { reason, code } = error;
    throw createError(reason === 'timeout' ? 'timed out' : `failed (${reason === 'failed' ? code : reason})`);
  });
  let status: PluginStatus | undefined;
  try {
    ({ status } = JSON.parse(stdout.toString()) as { status?: PluginStatus });
  } catch {
    throw createError('printed no JSON');
  }
  if (!status?.token && !status?.clientCertificateData)
    throw createError('returned no token and no certificate');
  return status;
}
