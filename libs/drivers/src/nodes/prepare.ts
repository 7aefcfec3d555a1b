import { type ObjectDiff, type Part, type Refusal, RefusalError, isHashDriven } from '#model';
import {
  getDisplayName,
  getObjectKey,
  type KubeObject,
  computePlanHash,
  getNodePlanSet,
  toImageTag,
  findPlanVersion,
} from '#objects';
import type { Hop, PreparedHop, DriverContext } from '../driver.js';
import { type NodeBatch, computeBatches, findSkippedNodes, getRequiredAction } from './batches.js';
import type { NodesChange, NodeUpgradeScope, ResolvedNodePlan } from './change.js';
import { getPlanLabel } from './names.js';
import { CLAIM_ANNOTATION, getKubeletVersion, getAppliedHash, formatNames } from './node.js';
import { checkNodeBuilds, collectNodeRefusals } from './refusals.js';
import { mergeSupportingObject, getPlanDependencies, type NodesState } from './state.js';

export const IRREVERSIBLE = 'nodes cannot be rolled back';
const IMAGE_TAG = /^\w[\w.-]{0,127}$/;

/** Returns `live` as it will be after the part's supporting objects are written. */
export function withSupportingObjects(part: Part, live: NodesState['live']): NodesState['live'] {
  const written = getNodePlanSet(part).supportingObjects.map((object) =>
    mergeSupportingObject(object, live.get(getObjectKey(object))),
  );
  return new Map([...live, ...written.map((object) => [getObjectKey(object), object] as const)]);
}

export function resolvePlans(part: Part, target: string, objects: NodesState['live']): ResolvedNodePlan[] {
  return getNodePlanSet(part).plans.map((plan) => {
    const version = findPlanVersion(target, plan.metadata.name);
    if (version === undefined || !IMAGE_TAG.test(toImageTag(version))) {
      throw new RefusalError({
        code: 'unknown-version',
        message: `"${target}" gives the Plan ${plan.metadata.name} no version that can be an image's tag. Write one with letters, digits, ".", "_" and "-".`,
      });
    }
    const secrets = getPlanDependencies(plan).flatMap(
      (dependency) => (dependency.kind === 'Secret' && objects.get(getObjectKey(dependency))) || [],
    );
    return { plan, version, hash: computePlanHash(plan, version, secrets) };
  });
}

export function prepareNodeHop(
  { part, product, cluster }: DriverContext,
  hop: Hop,
  state: NodesState,
): PreparedHop<NodesState, NodesChange | null> {
  const objects = withSupportingObjects(part, state.live);
  const resolvedPlans = resolvePlans(part, hop.to, objects);
  const scope: NodeUpgradeScope = { product: product.name, kubelet: !isHashDriven(part), resolvedPlans };
  const supportingObjects = getNodePlanSet(part).supportingObjects.flatMap((written) => {
    const [object = written, live] = [
      objects.get(getObjectKey(written)),
      state.live.get(getObjectKey(written)),
    ];
    return object === live ? [] : [{ object, live }];
  });
  const expected = computeBatches(scope, state.nodes)
    .map(({ resolvedPlan, nodes }): NodeBatch => ({
      resolvedPlan,
      nodes: nodes.filter((node) => getRequiredAction(scope, resolvedPlan, node) === 'job'),
    }))
    .filter(({ nodes }) => nodes.length > 0);
  const change: NodesChange = { ...scope, mirrors: cluster.mirrors, supportingObjects, expected };

  return {
    change,
    rollback: null,
    after: { ...state, live: objects, nodes: projectNodes(change, state.nodes) },
    refusals: [
      ...checkDependencies(resolvedPlans, objects),
      ...collectNodeRefusals(change, hop, state),
      ...checkNodeBuilds(product, change),
    ],
    needsFinalize: false,
    irreversible: IRREVERSIBLE,
    rounds: expected.reduce(
      (sum, { resolvedPlan, nodes }) =>
        sum + Math.ceil(nodes.length / (resolvedPlan.plan.spec.concurrency ?? 1)),
      0,
    ),
    notes: buildNotes(change, state.nodes),
    diff: () => buildDiff(change),
  };
}

function checkDependencies(resolvedPlans: ResolvedNodePlan[], objects: NodesState['live']): Refusal[] {
  return resolvedPlans.flatMap(({ plan }) =>
    getPlanDependencies(plan)
      .filter((dependency) => !objects.has(getObjectKey(dependency)))
      .map((dependency) => ({
        code: 'missing-dependency' as const,
        message: `The Plan ${plan.metadata.name} needs ${getDisplayName(dependency)}, which is missing from the cluster. Create it, or add it to a file under "nodes".`,
      })),
  );
}

function projectNodes({ expected }: NodesChange, nodes: KubeObject[]): KubeObject[] {
  const versions = new Map(
    expected.flatMap((batch) => batch.nodes.map((node) => [node, batch.resolvedPlan.version])),
  );
  return nodes.map((node) => {
    if (!versions.has(node)) return node;
    const metadata = {
      ...node.metadata,
      annotations: { ...node.metadata.annotations, [CLAIM_ANNOTATION]: '' },
    };
    const status = { ...(node.status as object), nodeInfo: { kubeletVersion: versions.get(node) } };
    return { ...node, metadata, status };
  });
}

function buildNotes(change: NodesChange, nodes: KubeObject[]): string[] {
  const { unselected, optedOut } = findSkippedNodes(change, nodes);
  const describeBatch = ({ resolvedPlan: { plan }, nodes: batchNodes }: NodeBatch): string =>
    `The Plan ${plan.metadata.name} upgrades ${batchNodes.length} ${batchNodes.length > 1 ? `nodes, ${plan.spec.concurrency} at a time` : 'node'}`;
  return [
    ...change.expected.map(describeBatch),
    ...(unselected.length > 0
      ? [`No Plan selects ${formatNames(unselected)}: the cluster will stop after this hop, unverified`]
      : []),
    ...(optedOut.length > 0 ? [`Disabled, and left on the old version: ${formatNames(optedOut)}`] : []),
  ];
}

function buildDiff({ supportingObjects, expected, kubelet }: NodesChange): ObjectDiff[] {
  const nodes = expected.flatMap(({ resolvedPlan: { plan, version, hash }, nodes: batchNodes }) =>
    batchNodes.map((node): ObjectDiff => {
      const label = {
        path: `metadata.labels.${getPlanLabel(plan.metadata.name)}`,
        from: getAppliedHash(node, plan),
        to: hash,
      };
      const versionChange = {
        path: 'status.nodeInfo.kubeletVersion',
        from: getKubeletVersion(node),
        to: version,
      };
      return {
        object: getDisplayName(node),
        action: 'update',
        changes: [kubelet ? versionChange : label],
        kept: [],
      };
    }),
  );
  const written = supportingObjects.map(({ object, live }): ObjectDiff => ({
    object: getDisplayName(object),
    action: live ? 'update' : 'create',
    changes: live ? [{ path: 'data', from: '(hidden)', to: '(hidden)' }] : [],
    kept: [],
  }));
  return [...written, ...nodes];
}
