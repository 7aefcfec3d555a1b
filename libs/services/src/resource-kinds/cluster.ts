import {
  checkKubeconfig,
  HIDDEN_SECRET,
  LIMITS,
  UserError,
  ValidationError,
  type Cluster,
  type ClusterView,
} from '#model';
import type { RolloutRepository } from '#rollouts';
import type { ClusterSecrets } from '#store';
import type { ResourceKindHandler } from '../resources.js';
import { createOpenHopError, writeBetweenHops, type OpenHop } from './open-hops.js';

interface StoredCluster {
  view: ClusterView;
  secrets: ClusterSecrets;
}

export function createClusterHandler(
  rolloutRepository: RolloutRepository,
  mayRun: (command: string) => boolean,
): ResourceKindHandler<Cluster, StoredCluster, ClusterView> {
  const { clusters, products, observations } = rolloutRepository.store;
  return {
    name: 'Cluster',
    plural: 'clusters',

    async admit(cluster, previous) {
      const { kubeconfig, variables = {}, ...spec } = cluster.spec;
      const { text, context, server, expiresAt } = checkKubeconfig(kubeconfig, spec.context, mayRun);
      if (!previous && (await clusters.count()) >= LIMITS.clusters) {
        throw new UserError(
          'invalid',
          `A hub stores at most ${LIMITS.clusters} clusters. Delete some, or start another hub with a Redis of its own.`,
        );
      }
      const status = { server, variables: Object.keys(variables).sort(), credentialExpiresAt: expiresAt };
      return {
        view: { ...cluster, spec: { ...spec, context }, status },
        secrets: {
          kubeconfig: text,
          variables: withStoredVariables(variables, previous?.secrets.variables ?? {}),
        },
      };
    },

    async load(name) {
      const [view, secrets] = await Promise.all([clusters.get(name), clusters.getSecrets(name)]);
      return view && secrets && { view, secrets };
    },

    save: ({ view, secrets }) => clusters.register(view, secrets),

    async remove(name) {
      const removed = await clusters.delete(name);
      await observations.deleteCluster(name, (await products.getAll()).values.keys());
      return removed;
    },

    guardChange({ view }, next, write) {
      const check = selectOpenHopCheck(view, next?.view);
      return check ? writeBetweenHops(rolloutRepository, view.metadata.name, check, write) : write();
    },

    getView: (name) => clusters.get(name),
    getPage: (limit, after) => clusters.getPage(limit, after),
  };
}

/** Undefined if the change is safe during a hop, as new credentials, labels and variables are. */
function selectOpenHopCheck(
  previous: ClusterView,
  next: ClusterView | undefined,
): ((hop: OpenHop) => void) | undefined {
  const createRejection =
    (change: string, otherRemedy?: string) =>
    (hop: OpenHop): never => {
      throw createOpenHopError(hop, change, otherRemedy);
    };
  if (!next)
    return createRejection('the Cluster were deleted', 'If the cluster no longer exists, add --force.');
  const removedRole = previous.spec.roles?.find((role) => !next.spec.roles?.includes(role));
  if (removedRole) return createRejection(`it lost the role ${removedRole}`);
  if (previous.spec.federation !== next.spec.federation) return createRejection('its federation changed');
  if (previous.status?.server === next.status?.server) return undefined;
  // A new URL can recover a hop whose API server is unreachable. Workers verify the cluster's identity.
  return (hop) => hop.isUnreachable || createRejection("its kubeconfig's server changed")(hop);
}

/** Replaces HIDDEN_SECRET with the stored value, so a caller can update a Cluster without knowing its variables. */
function withStoredVariables(
  variables: Record<string, string>,
  stored: Record<string, string>,
): Record<string, string> {
  const entries = Object.entries(variables).map(([name, value]) => {
    if (value !== HIDDEN_SECRET) return [name, value];
    if (Object.hasOwn(stored, name)) return [name, stored[name]];
    const message = `is ${HIDDEN_SECRET}, which keeps the stored value, and there is none. Give the value`;
    throw new ValidationError([{ path: ['spec', 'variables', name], message }]);
  });
  return Object.fromEntries(entries);
}
