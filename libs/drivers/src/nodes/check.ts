import { type ResourceAttributes, hasStatus, type KubeReader } from '#kube';
import type { Refusal } from '#model';
import { getDisplayName, type KubeObject, getValueAt } from '#objects';
import type { NodesChange } from './change.js';
import { buildJobs } from './job-spec.js';
import { canDrainBeBlocked, findDrainBlocker, PODS } from './drain-filters.js';

/** Later hops run the same Plans on the same nodes, so only the first hop that has work is checked. */
export async function validateNodeChanges(reader: KubeReader, changes: NodesChange[]): Promise<Refusal[]> {
  const [first] = changes;
  const working = changes.find(({ expected }) => expected.length > 0);
  if (!first || !working) return [];
  const change: NodesChange = { ...working, supportingObjects: first.supportingObjects };
  const forbidden = await checkAccess(reader, change);
  if (forbidden.length > 0) return forbidden;
  return (await Promise.all([dryRunObjects(reader, change), checkDrains(reader, change)])).flat();
}

async function checkAccess(
  reader: KubeReader,
  { expected, supportingObjects }: NodesChange,
): Promise<Refusal[]> {
  const toPermissions = (verbs: string[], subject: Omit<ResourceAttributes, 'verb'>): ResourceAttributes[] =>
    verbs.map((verb) => ({ verb, ...subject }));
  const pods = { group: '', resource: 'pods' };
  const required = [
    ...toPermissions(['get', 'watch', 'patch'], { group: '', resource: 'nodes' }),
    ...toPermissions(['watch'], pods),
    ...expected.flatMap(({ resolvedPlan: { plan } }) => {
      const { drain } = plan.spec;
      const jobs = { group: 'batch', resource: 'jobs', namespace: plan.metadata.namespace };
      const removal = drain?.disableEviction
        ? toPermissions(['delete'], pods)
        : toPermissions(['create'], { ...pods, subresource: 'eviction' });
      return [
        ...toPermissions(['get', 'list', 'watch', 'create', 'delete'], jobs),
        ...(drain ? removal : []),
      ];
    }),
    ...supportingObjects.flatMap(({ object: { apiVersion, kind, metadata }, live }) =>
      toPermissions([live ? 'update' : 'create'], {
        group: apiVersion.split('/').at(-2) ?? '',
        resource: `${kind.toLowerCase()}s`,
        namespace: metadata.namespace,
        name: live?.metadata.name,
      }),
    ),
  ];
  const denied = (await reader.findDeniedAccess(required)).map(
    ({ verb, resource, subresource, namespace }) =>
      `${verb} ${resource}${subresource ? `/${subresource}` : ''}${namespace ? ` in ${namespace}` : ''}`,
  );
  if (denied.length === 0) return [];
  const message = `The credentials may not ${[...new Set(denied)].join(', ')}. Grant that, or register the cluster with other credentials.`;
  return [{ code: 'forbidden', message }];
}

async function dryRunObjects(
  reader: KubeReader,
  { expected, supportingObjects, mirrors }: NodesChange,
): Promise<Refusal[]> {
  const pendingNamespaces = new Set(
    supportingObjects.flatMap(({ object }) => (object.kind === 'Namespace' ? [object.metadata.name] : [])),
  );
  const dryRunObject = async (subject: string, object: KubeObject, live?: KubeObject): Promise<Refusal[]> => {
    // A dry run fails in a namespace that does not exist yet, so it uses `default` instead.
    const isNamespacePending = pendingNamespaces.has(object.metadata.namespace ?? '');
    const candidate = isNamespacePending
      ? { ...object, metadata: { ...object.metadata, namespace: 'default' } }
      : object;
    try {
      await (live ? reader.dryRun.update(candidate) : reader.dryRun.create(candidate));
      return [];
    } catch (error) {
      if (hasStatus(error, 409) || (isNamespacePending && hasStatus(error, 403, 404))) return [];
      if (!hasStatus(error, 400, 403, 422)) throw error;
      return [{ code: 'invalid-object', message: `The API server rejects ${subject}: ${error.message}` }];
    }
  };
  const jobs = expected.flatMap(({ resolvedPlan, nodes }) =>
    nodes
      .slice(0, 1)
      .flatMap((node) => Object.values(buildJobs(resolvedPlan, node, { mirrors, timeout: 0 })))
      .map((job) => dryRunObject(`the Job of the Plan ${resolvedPlan.plan.metadata.name}`, job)),
  );
  const others = supportingObjects.map(({ object, live }) =>
    dryRunObject(getDisplayName(object), object, live),
  );
  return (await Promise.all([...jobs, ...others])).flat();
}

async function checkDrains(reader: KubeReader, { expected }: NodesChange): Promise<Refusal[]> {
  const drains = new Map(
    expected.flatMap(({ resolvedPlan: { plan }, nodes }) => {
      const { drain } = plan.spec;
      return drain && canDrainBeBlocked(drain)
        ? nodes.map(({ metadata }) => [metadata.name, drain] as const)
        : [];
    }),
  );
  if (drains.size === 0) return [];
  for await (const pod of reader.list(PODS)) {
    const node = String(getValueAt(pod, 'spec', 'nodeName'));
    const drain = drains.get(node);
    const blocker = drain && findDrainBlocker([pod], drain, Date.now());
    if (blocker) return [{ code: 'data-loss', message: `Node/${node} cannot be drained: ${blocker}.` }];
  }
  return [];
}
