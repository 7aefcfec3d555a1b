import {
  getApiGroup,
  isCrd,
  isWorkload,
  getObjectKey,
  type KubeObject,
  getPodSpec,
  getRecordsAt,
  getValueAt,
  toWritable,
} from '#objects';
import type { ObjectChange, ApplyStage } from '../change-set.js';
import { indexByKey } from '../collections.js';
import {
  isApiService,
  isBinding,
  isBuiltIn,
  isNamespace,
  isService,
  isWebhookConfiguration,
} from '../kinds.js';
import { listGeneratedSecretKeys } from './dependencies.js';
import { listCalledServices, getReferencedKeys, createWorkloadSelector } from './references.js';

/**
 * Returns a function that assigns each object its stage. `before` and `after` are the part's objects on either side
 * of the hop, and `others` those of the cluster's other parts, which may call this part's servers.
 */
export function createStageResolver(
  before: KubeObject[],
  after: KubeObject[],
  others: KubeObject[],
): (object: KubeObject) => ApplyStage {
  const [old, current] = [indexByKey(before), indexByKey(after)];
  const [selectedBefore, selectedAfter] = [createWorkloadSelector(before), createWorkloadSelector(after)];
  const called = new Set([...after, ...others].flatMap(listCalledServices).map(getObjectKey));
  const servers = after.filter((object) => called.has(getObjectKey(object))).flatMap(selectedAfter);
  const serverKeys = new Set(servers.map(getObjectKey));
  const usedByServers = getReferencedKeys(servers);
  const ownGroups = new Set(after.filter(isCrd).map((crd) => getValueAt(crd, 'spec', 'group')));
  // In a fresh install a server may depend on any other workload, and has no old pods to serve requests.
  const isFresh = !before.some(isWorkload);

  /** A Service whose new selector matches none of the old pods waits for the new ones. */
  const waitsForPods = (service: KubeObject): boolean => {
    const [oldService, newService] = [old.get(getObjectKey(service)), current.get(getObjectKey(service))];
    return Boolean(
      oldService &&
      newService &&
      selectedBefore(oldService).length > 0 &&
      selectedBefore(newService).length === 0,
    );
  };

  return (object) => {
    const key = getObjectKey(object);
    if (isNamespace(object)) return 'namespaces';
    if (isBinding(object)) return 'bindings';
    if (isApiService(object) || getApiGroup(object) === 'admissionregistration.k8s.io')
      return 'registrations';
    if (isService(object) && waitsForPods(object)) return called.has(key) ? 'server-services' : 'services';
    if (!isBuiltIn(object)) {
      const isPki = getApiGroup(object) === 'cert-manager.io' && !ownGroups.has('cert-manager.io');
      return isPki ? 'configuration' : 'workloads';
    }
    if (!getPodSpec(object)) return 'configuration';
    const generatesServerSecret = (): boolean =>
      listGeneratedSecretKeys(object).some((secret) => usedByServers.has(secret));
    return serverKeys.has(key) ||
      (servers.length > 0 && ((isFresh && isWorkload(object)) || generatesServerSecret()))
      ? 'servers'
      : 'workloads';
  };
}

/**
 * Removes the webhook entries that the release drops first, since the new server may not serve them. An entry that
 * only moves out of a deleted configuration stays until the hop is healthy.
 */
export function planWebhookRemovals(edits: ObjectChange[], removals: KubeObject[]): ObjectChange[] {
  const listWebhookNames = ({ after }: ObjectChange): unknown[] =>
    getRecordsAt(after, 'webhooks').map(({ name }) => name);
  const written = edits.flatMap(listWebhookNames);
  return [
    ...edits.flatMap((edit) => (edit.live ? planWebhookRemoval(edit.live, listWebhookNames(edit)) : [])),
    ...removals.flatMap((live) => planWebhookRemoval(live, written)),
  ];
}

function planWebhookRemoval(live: KubeObject, keptNames: unknown[]): ObjectChange[] {
  const entries = isWebhookConfiguration(live) ? getRecordsAt(live, 'webhooks') : [];
  const webhooks = entries.filter(({ name }) => keptNames.includes(name));
  if (webhooks.length === entries.length) return [];
  const before = toWritable(live);
  const { webhooks: _entries, ...withoutWebhooks } = before;
  return [
    {
      stage: 'registrations',
      live,
      before,
      after: webhooks.length > 0 ? { ...withoutWebhooks, webhooks } : withoutWebhooks,
    },
  ];
}
