import { setTimeout as sleep } from 'node:timers/promises';
import { hasStatus } from '#kube';
import { formatDuration } from '#model';
import { getDisplayName, parseGoDuration, type KubeObject, toImageTag } from '#objects';
import type { HopFailure } from '../driver.js';
import { isKubeletOlder, getRequiredAction, findActiveClaim } from './batches.js';
import { drainNode } from './drain.js';
import { shouldCordon, buildJobs } from './job-spec.js';
import { waitForUpgrade, deletePreviousJob, ensureJob, toJobIdentity, runPrepare } from './job-runner.js';
import { getPlanLabel } from './names.js';
import {
  getBootId,
  type NodeUpgradeAnnotation,
  getClaim,
  isCordoned,
  isReady,
  isServer,
  formatNames,
  NODES,
} from './node.js';
import {
  updateClaim,
  patchNode,
  type NodePatch,
  NodeUpgradeError,
  toResourceQuery,
  type NodeUpgradeContext,
  getWaitOptions,
  buildUncordonPatch,
} from './node-upgrade-context.js';

/** Runs one Plan on one node, resuming from the node's claim. */
export async function upgradeNode(context: NodeUpgradeContext): Promise<HopFailure | undefined> {
  try {
    if (getRequiredAction(context.change, context.resolvedPlan, context.node) === 'job')
      await runUpgradeSteps(context);
    await completeUpgrade(context);
    return undefined;
  } catch (error) {
    if (error instanceof NodeUpgradeError) return failUpgrade(context, error);
    // Any other error is transient or unrelated to the node: the claim stays, and the upgrade is resumed later.
    if (!hasStatus(error, 400, 403, 404, 422)) throw error;
    return failUpgrade(
      context,
      new NodeUpgradeError({ reason: error.message }, !getClaim(context.node)?.job),
    );
  }
}

async function runUpgradeSteps(context: NodeUpgradeContext): Promise<void> {
  const { reader, signal, resolvedPlan, timeout } = context;
  const jobs = buildJobs(resolvedPlan, context.node, { mirrors: context.change.mirrors, timeout });
  if (!findActiveClaim(context.change, resolvedPlan, context.node)) await claimNode(context, jobs);
  const claim = getClaim(context.node);
  if (claim?.arrivedAt !== undefined) return;

  // An earlier Job of this name was deleted before the claim was set, so an existing Job belongs to this run.
  let job = await reader.get(jobs.upgrade, { signal });
  if (!job && claim?.job) context.deadline = claim.until;
  else if (!job && (!context.change.kubelet || isKubeletOlder(context.node, resolvedPlan.version))) {
    if (jobs.prepare && !claim?.prepared) {
      context.reportProgress('preparing');
      await runPrepare(context, jobs.prepare);
      await patchNode(context, (node) => buildCordonPatch(context, node, { prepared: true }));
    }
    if (resolvedPlan.plan.spec.drain) await drainNode(context, resolvedPlan.plan.spec.drain);
    await recordBootId(context);
    job = await ensureJob(context, jobs.upgrade);
  }
  if (job && !claim?.job) {
    await updateClaim(context, {
      job: { name: job.metadata.name, namespace: resolvedPlan.plan.metadata.namespace },
    });
  }
  await waitForUpgrade(context, job);
}

async function claimNode(context: NodeUpgradeContext, jobs: ReturnType<typeof buildJobs>): Promise<void> {
  const earlier = getClaim(context.node)?.job;
  if (earlier && earlier.name !== jobs.upgrade.metadata.name)
    await deletePreviousJob(context, toJobIdentity(earlier));
  for (const job of Object.values(jobs)) await deletePreviousJob(context, job);
  if (isServer(context.node) && isReady(context.node)) await waitForOtherServers(context);

  const { plan, hash } = context.resolvedPlan;
  await patchNode(context, (node) => {
    const claim = {
      product: context.change.product,
      plan: plan.metadata.name,
      hash,
      until: context.deadline,
      bootId: getBootId(node),
      cordoned: getClaim(node)?.cordoned,
      retried: getClaim(node) && true,
    };
    return jobs.prepare ? { claim } : buildCordonPatch(context, node, claim);
  });
}

/** Returns the patch that updates the claim, and cordons `node` if the Plan requires it and it is schedulable. */
function buildCordonPatch(
  context: NodeUpgradeContext,
  node: KubeObject,
  updates: Partial<NodeUpgradeAnnotation>,
): NodePatch {
  const { plan, hash } = context.resolvedPlan;
  const { product } = context.change;
  const activeClaim = findActiveClaim(context.change, context.resolvedPlan, node);
  const claim = {
    product,
    plan: plan.metadata.name,
    hash,
    until: context.deadline,
    ...activeClaim,
    ...updates,
  };
  if (!shouldCordon(plan) || isCordoned(node)) return { claim };
  return { claim: { ...claim, cordoned: true }, unschedulable: true };
}

/** While one server is down, restarting another could lose the etcd quorum. */
async function waitForOtherServers(context: NodeUpgradeContext): Promise<void> {
  let notReady: KubeObject[] = [];
  const areReady = await context.reader.until(
    [NODES],
    ([nodes = []]) => {
      notReady = nodes.filter(
        (node) =>
          isServer(node) && !isReady(node) && !findActiveClaim(context.change, context.resolvedPlan, node),
      );
      if (notReady.length > 0) context.reportProgress(`waiting for ${formatNames(notReady)} to be Ready`);
      return notReady.length === 0 || undefined;
    },
    getWaitOptions(context),
  );
  if (!areReady)
    throw new NodeUpgradeError({
      reason: `not started, since other servers are not Ready: ${formatNames(notReady)}`,
    });
}

/** Records the boot ID, so that a reboot before the Job is not attributed to the Job. */
async function recordBootId(context: NodeUpgradeContext): Promise<void> {
  context.node = (await context.reader.get(context.node, { signal: context.signal })) ?? context.node;
  const bootId = getBootId(context.node);
  if (bootId !== getClaim(context.node)?.bootId) await updateClaim(context, { bootId });
}

async function completeUpgrade(context: NodeUpgradeContext): Promise<void> {
  const { plan, version, hash } = context.resolvedPlan;
  const claim = findActiveClaim(context.change, context.resolvedPlan, context.node);
  const delayMs = parseGoDuration(plan.spec.postCompleteDelay);
  if (claim && delayMs > 0) {
    const { arrivedAt = Date.now() } = claim;
    context.deadline = Math.max(Date.now(), arrivedAt + delayMs) + context.timeout;
    const updatedClaim = { ...claim, arrivedAt, until: context.deadline, cordoned: undefined };
    if (claim.arrivedAt === undefined)
      await patchNode(context, (node) => ({ ...buildUncordonPatch(node), claim: updatedClaim }));
    context.reportProgress(`waiting for postCompleteDelay (${formatDuration(delayMs)})`);
    await sleep(Math.max(0, arrivedAt + delayMs - Date.now()), undefined, { signal: context.signal });
  }
  if (delayMs > 0 || !isReady(context.node)) await waitForReady(context);

  const expandVariables = (text: string): string =>
    text.replaceAll('$(LATEST_VERSION)', toImageTag(version)).replaceAll('$(LATEST_HASH)', hash);
  const extraLabels = Object.entries(plan.spec.postCompleteLabels ?? {}).map(([key, text]) => [
    key,
    expandVariables(text),
  ]);
  const labels = { ...Object.fromEntries(extraLabels), [getPlanLabel(plan.metadata.name)]: hash };
  await patchNode(context, (node) => ({ ...buildUncordonPatch(node), claim: null, labels }));
}

async function waitForReady(context: NodeUpgradeContext): Promise<void> {
  context.reportProgress('waiting for the node to be Ready');
  const node = await context.reader.until(
    [toResourceQuery(context.node)],
    ([found]) => found?.find(isReady),
    getWaitOptions(context),
  );
  if (!node)
    throw new NodeUpgradeError({ reason: `the node is not Ready after ${formatDuration(context.timeout)}` });
  context.node = node;
}

/** Returns an unmodified node to service. Any other stays claimed until a retry or manual intervention. */
async function failUpgrade(
  context: NodeUpgradeContext,
  { failure, isNodeUnmodified }: NodeUpgradeError,
): Promise<HopFailure> {
  const claim = findActiveClaim(context.change, context.resolvedPlan, context.node);
  const shouldRelease = isNodeUnmodified && !claim?.retried;
  if (claim && (await context.reader.get(context.node, { signal: context.signal }))) {
    if (shouldRelease) await patchNode(context, (node) => ({ ...buildUncordonPatch(node), claim: null }));
    else await updateClaim(context, { failed: true });
  }
  const cordonNote = claim?.cordoned && !shouldRelease ? '. It stays cordoned' : '';
  const subject = `${getDisplayName(context.node)}, Plan ${context.resolvedPlan.plan.metadata.name}`;
  return { ...failure, reason: `${subject}: ${failure.reason}${cordonNote}` };
}
