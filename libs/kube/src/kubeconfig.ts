import { checkKubeconfig } from '#model';

export interface ClusterEntry {
  server: string;
  'certificate-authority-data'?: string;
  'insecure-skip-tls-verify'?: boolean;
  'tls-server-name'?: string;
  'proxy-url'?: string;
  'disable-compression'?: boolean;
}

export interface ExecEntry {
  apiVersion: string;
  command: string;
  args?: string[] | null;
  env?: { name: string; value: string }[] | null;
  provideClusterInfo?: boolean | null;
}

export interface UserEntry {
  token?: string;
  'client-certificate-data'?: string;
  'client-key-data'?: string;
  username?: string;
  password?: string;
  as?: string;
  'as-uid'?: string;
  'as-groups'?: string[];
  'as-user-extra'?: Record<string, string[]>;
  exec?: ExecEntry;
}

export interface KubeconfigContext {
  cluster: ClusterEntry;
  user: UserEntry;
}

interface MinifiedKubeconfig {
  clusters: [{ cluster: ClusterEntry }];
  users: [{ user: UserEntry }];
}

export function resolveContext(
  text: string,
  context: string | undefined,
  isCommandAllowed: (command: string) => boolean,
): KubeconfigContext {
  const { clusters, users } = JSON.parse(
    checkKubeconfig(text, context, isCommandAllowed).text,
  ) as MinifiedKubeconfig;
  const [{ cluster }] = clusters;
  // As in kubectl, credentials are never sent without TLS.
  return { cluster, user: cluster.server.startsWith('https:') ? users[0].user : {} };
}
