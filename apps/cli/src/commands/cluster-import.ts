import pMap from 'p-map';
import { HubError } from '#client';
import {
  checkKubeconfig,
  groupBy,
  UserError,
  type ApplyResult,
  type Cluster,
  type ClusterView,
} from '#model';
import { toFlagError, parseSelectorFlags, type SelectorOptions } from '#presentation';
import {
  listContextCandidates,
  CLUSTER_MANAGERS,
  listManagedClusters,
  type ImportCandidate,
} from '../clusters/import-candidates.js';
import { resolveLocalCredentials } from '../clusters/local-credentials.js';
import {
  buildCluster,
  CLUSTER_FLAG_NAMES,
  registerCluster,
  type ClusterFlags,
} from '../clusters/register.js';
import { connectToHub } from '../hub-client.js';
import { EXIT } from '../exit-codes.js';
import { readKubeconfigFlag, type ClusterCredentials } from '../files/kubeconfig.js';
import { printOutput, type OutputOptions } from '../output.js';

interface Options extends OutputOptions, SelectorOptions, ClusterFlags {
  kubeconfig: string;
  from: 'contexts' | keyof typeof CLUSTER_MANAGERS;
  context?: string[];
  namespace?: string;
  prefix?: string;
  dryRun?: true;
}

interface ImportResult {
  name: string;
  origin: string;
  result: ApplyResult['result'] | 'skipped' | 'failed';
  reason?: string;
}

type ResolvedCandidate = ImportCandidate & { login: ClusterCredentials; server: string };

const MAP_OPTIONS = { concurrency: 8 };

/** A failure to import one cluster does not affect the others. */
export async function importClusters(options: Options): Promise<number> {
  const hub = connectToHub();
  const candidates = (await listCandidates(options)).map((item) => ({
    ...item,
    name: `${options.prefix ?? ''}${item.name}`,
  }));
  if (candidates.length === 0)
    throw new UserError('not-found', 'There is no cluster to import. Check the kubeconfig and the flags.');
  const existingClusters = await hub.list('Cluster');
  const registered = new Map(existingClusters.map((view) => [view.metadata.name, view]));

  const resolved = await pMap(
    candidates,
    (candidate) => resolveCandidate(candidate).catch(createErrorHandler(candidate)),
    MAP_OPTIONS,
  );
  const deduplicated = resolveNameConflicts(resolved, existingClusters);
  const importCandidate = async (candidate: ResolvedCandidate): Promise<ImportResult> => {
    const { name, origin, labels, login } = candidate;
    // Labels control write access, so the origin's labels are copied only on the first import.
    const existing = registered.get(name) ?? { metadata: { name, labels } };
    const build = (credentials: ClusterCredentials): Cluster =>
      buildCluster(name, credentials, options, existing);
    return { name, origin, ...(await registerCluster(hub, login, build, options)) };
  };
  const items = await pMap(
    deduplicated,
    async (item) => ('result' in item ? item : importCandidate(item).catch(createErrorHandler(item))),
    MAP_OPTIONS,
  );

  await printOutput(options, { items }, () =>
    items.map(({ name, origin, result, reason }) =>
      reason
        ? `${origin} ${result}: ${reason}`
        : `cluster/${name} ${result}${options.dryRun ? ' (dry run)' : ''}`,
    ),
  );
  return items.some(({ result }) => result === 'failed') ? EXIT.failed : EXIT.done;
}

async function listCandidates(options: Options): Promise<ImportCandidate[]> {
  const { from, context, namespace } = options;
  const labelSelector = parseSelectorFlags(options);
  if (namespace !== undefined && from !== 'cluster-api')
    throw new UserError('invalid', '--namespace is for --from cluster-api.');
  const file = await readKubeconfigFlag(options.kubeconfig);
  if (from === 'contexts') {
    if (labelSelector) throw new UserError('invalid', 'Contexts have no labels. Choose some with --context.');
    return listContextCandidates(file, context, options.serviceAccount ?? false);
  }
  if (context && context.length > 1)
    throw new UserError('invalid', `With --from ${from}, pass one --context.`);
  return listManagedClusters(CLUSTER_MANAGERS[from], await resolveLocalCredentials(file, context?.[0]), {
    namespace,
    labelSelector,
  });
}

async function resolveCandidate(candidate: ImportCandidate): Promise<ResolvedCandidate> {
  const login = await candidate.getCredentials();
  return { ...candidate, login, server: checkKubeconfig(login.kubeconfig, undefined, () => true).server };
}

/** Each server gets one name, and a name is never reassigned to another server. */
function resolveNameConflicts(
  candidates: (ResolvedCandidate | ImportResult)[],
  existingClusters: ClusterView[],
): (ResolvedCandidate | ImportResult)[] {
  const serverByName = new Map(
    existingClusters.map(({ metadata, status }) => [metadata.name, status.server]),
  );
  const nameByServer = new Map(
    existingClusters.map(({ metadata, status }) => [status.server, metadata.name]),
  );
  const resolved = candidates.filter((item) => 'server' in item);
  const ambiguousNames = new Set(
    groupBy(resolved, ({ name }) => name).flatMap(([first, ...rest]) =>
      rest.some(({ server }) => server !== first.server) ? first.name : [],
    ),
  );
  const usedNames = new Set<string>();
  return candidates.map((item) => {
    if ('result' in item) return item;
    const { name, origin, server } = item;
    const existingServer = serverByName.get(name);
    const duplicateName = existingServer === server ? name : nameByServer.get(server);
    if (duplicateName !== undefined && (duplicateName !== name || usedNames.has(name))) {
      return {
        name,
        origin,
        result: 'skipped',
        reason: `It has the same server as the cluster ${duplicateName}.`,
      };
    }
    if (existingServer !== server && (existingServer || ambiguousNames.has(name))) {
      const reason = `Another cluster has the name ${name}. Import this one by itself, with --prefix.`;
      return { name, origin, result: 'failed', reason };
    }
    usedNames.add(name);
    nameByServer.set(server, name);
    return item;
  });
}

function createErrorHandler({ name, origin }: ImportCandidate): (error: unknown) => ImportResult {
  return (thrown) => {
    const error = toFlagError(thrown, CLUSTER_FLAG_NAMES);
    if (!(error instanceof UserError || (error instanceof HubError && error.status === 400))) throw error;
    return { name, origin, result: 'failed', reason: error.message };
  };
}
