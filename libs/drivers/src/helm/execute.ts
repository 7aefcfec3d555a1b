import { isDeepStrictEqual } from 'node:util';
import {
  executeChange as advanceObjects,
  type ApplyContext,
  applyStages,
  EarlyExit,
  isExpiringJob,
  finalizeDropped,
  type HealthyResult,
  toIdentity,
  mapConcurrently,
  isNamespace,
  retryExtensionFailures,
  selectLaterFields,
  toExecuteResult,
  rollBackHop,
  type UpgradeChangeSet,
  updateLiveCrd,
  withRetries,
  writeCrd,
} from '#apply';
import { raceWithSignal, hasStatus } from '#kube';
import { hasConversionWebhook, type Crd, isCrd, getObjectKey, type KubeObject, getValueAt } from '#objects';
import type { ExecuteResult } from '../driver.js';
import { loadChart } from './chart.js';
import { readManifest } from './manifest.js';
import { HOP_MANAGERS } from './field-ownership.js';
import type { HelmChange, HelmRollbackChange, HelmUpgradeChange } from './prepare.js';
import { isTargetDeployed } from './read.js';
import { readRestartEdits } from './restarts.js';
import { type HelmHistory, readReleaseRecord, type HelmRevision } from './release-storage.js';
import { readCurrentHistory, runHelmCommand, transferAllOwnership, type HelmContext } from './commands.js';

export async function executeHelmChange(
  context: HelmContext,
  change: HelmChange,
  remainingAttempts = 5,
): Promise<ExecuteResult> {
  try {
    const running =
      change.direction === 'upgrade'
        ? upgradeRelease(withRetries(context, retryExtensionFailures(context)), change)
        : rollBackRelease(context, change);
    return await raceWithSignal(running, context.signal);
  } catch (error) {
    const isStale = hasStatus(error, 409) || (error instanceof EarlyExit && error.progress.state === 'stale');
    if (isStale && change.direction === 'upgrade') return { state: 'stale' };
    // A rollback needs no new `prepare`: it starts from the live state.
    if (isStale && remainingAttempts > 1) return executeHelmChange(context, change, remainingAttempts - 1);
    if (isStale)
      return {
        state: 'failed',
        reason: 'Repeated write conflicts: another client is modifying the objects of this release',
      };
    return toExecuteResult(error);
  }
}

async function upgradeRelease(context: HelmContext, change: HelmUpgradeChange): Promise<ExecuteResult> {
  const healthy: HealthyResult =
    context.phase === 'settle' ? { state: 'healthy' } : await applyUpgrade(context, change);
  if (context.phase === 'apply') return healthy;
  await executeChangeSet({ ...context, phase: 'settle' }, change.objects);
  await transferAllOwnership(
    context,
    change,
    change.objects.crds.filter(({ needsFinalize }) => needsFinalize).map(({ target }) => target),
  );
  return healthy;
}

/** Executes `change` with the apply engine. Throws `EarlyExit` unless the result is healthy. */
async function executeChangeSet(
  context: ApplyContext,
  change: Parameters<typeof advanceObjects>[1],
): Promise<HealthyResult> {
  const progress = await advanceObjects(context, change);
  if (progress.state !== 'healthy') throw new EarlyExit(progress);
  return progress;
}

async function applyUpgrade(context: HelmContext, change: HelmUpgradeChange): Promise<HealthyResult> {
  const { objects } = change;
  const history = await readCurrentHistory(context, change);
  const isDeployed = await isTargetDeployed(context.reader, history, change);
  const crdOnlyChange: UpgradeChangeSet = {
    ...objects,
    edits: [],
    withdrawals: [],
    superseded: [],
    watched: [],
    removals: [],
  };
  if (!isDeployed) await finalizeDropped(context, objects);
  // CRDs are written before Helm runs, so they are already applied if Helm has run since `read`.
  if (isDeployed === change.isDeployed) await executeChangeSet({ ...context, phase: 'apply' }, crdOnlyChange);
  if (!isDeployed) await runUpgrade(context, change, history);
  await transferAllOwnership(context, change, change.managed.filter(isCrd));

  const written = objects.edits.filter(({ after }) => !isExpiringJob(after));
  const watched = [...objects.watched, ...written.map(({ stage, after }) => ({ stage, object: after }))].map(
    ({ stage, object }) => ({ stage, object: toIdentity(object) }),
  );
  return applyStages(context, {
    ...crdOnlyChange,
    edits: await readRestartEdits(context, objects),
    superseded: objects.superseded,
    watched,
  });
}

async function runUpgrade(
  context: HelmContext,
  change: HelmUpgradeChange,
  history: HelmHistory | undefined,
): Promise<void> {
  const { reader, charts, driverContext } = context;
  const { version, values } = change;
  const base = history?.revisions.find(({ number }) => number === change.base);
  const chart = await loadChart(charts, driverContext.part, version);
  const createsNamespace = change.objects.edits.some(
    ({ before, after }) => !before && isNamespace(after) && after.metadata.name === change.release.namespace,
  );
  const invocation = base
    ? { command: 'upgrade' as const, flags: ['--reset-values', '--history-max=0'] }
    : {
        command: 'install' as const,
        flags: ['--replace', ...(createsNamespace ? ['--create-namespace'] : [])],
      };
  await runHelmCommand(
    context,
    change,
    { ...invocation, chart, values, retry: retryExtensionFailures(context) },
    history,
  );

  const latest = (await readCurrentHistory(context, change))?.latest;
  // Random values and lookups can make Helm's rendering differ from the plan's. The revision is authoritative.
  const normalizeManifest = (objects: KubeObject[]): unknown => [
    objects.map(getObjectKey).sort(),
    objects.filter(isCrd),
  ];
  if (
    !latest ||
    !isDeepStrictEqual(
      normalizeManifest(await readManifest(reader, latest)),
      normalizeManifest(change.managed),
    )
  )
    throw new EarlyExit({ state: 'stale' });
}

async function rollBackRelease(context: HelmContext, change: HelmRollbackChange): Promise<ExecuteResult> {
  const history = await readCurrentHistory(context, change);
  const base = history?.revisions.find(({ number }) => number === change.base);
  const laterRevisions = history?.revisions.filter(({ number }) => number > change.last) ?? [];
  const needsHelmRollback = history && laterRevisions[0] && !(await isRolledBack(context, history, base));
  const name = `${change.release.namespace}/${change.release.name}`;
  const createFailure = (reason: string): ExecuteResult => ({ state: 'failed', reason });
  if (change.base > 0 && (!history || history.latest.status === 'uninstalled'))
    return createFailure(
      `Another client has uninstalled the Helm release ${name} since. Nothing was reverted.`,
    );
  if (needsHelmRollback && laterRevisions.some(({ isWrittenByFleetstep: ours }) => !ours))
    return createFailure(`Another client has changed the Helm release ${name} since. Use \`helm rollback\`.`);
  if (needsHelmRollback && change.base > 0 && !base)
    return createFailure(`The Helm release ${name} no longer has revision ${change.base}.`);

  const invocation = base
    ? { command: 'rollback' as const, flags: [String(base.number), '--history-max=0'] }
    : { command: 'uninstall' as const, flags: ['--keep-history', '--no-hooks'] };
  // After Helm, this deletes the objects that the hop added, completes an interrupted rollback and waits for health.
  const healthy = await rollBackHop(context, change.objects, {
    managers: HOP_MANAGERS,
    async revertThroughOwner({ writer }, retry) {
      if (needsHelmRollback)
        await runHelmCommand({ ...context, writer }, change, { ...invocation, retry }, history);
      if (base && laterRevisions[0]) await restoreCaBundles({ ...context, writer }, base);
    },
  });
  if (base) await transferAllOwnership(context, change, await readManifest(context.reader, base));
  return healthy;
}

async function isRolledBack(
  { reader }: HelmContext,
  { latest }: HelmHistory,
  base: HelmRevision | undefined,
): Promise<boolean> {
  if (!base) return latest.status === 'uninstalled';
  if (latest.status !== 'deployed') return false;
  const [latestRecord, baseRecord] = await Promise.all([
    readReleaseRecord(reader, latest),
    readReleaseRecord(reader, base),
  ]);
  return isDeepStrictEqual(
    ...([latestRecord, baseRecord].map(({ chart, config, manifest }) => [
      chart.metadata,
      config,
      manifest,
    ]) as [unknown, unknown]),
  );
}

/** A chart that generates its CA also embeds it in its CRDs, which must match the Secret that was rolled back. */
async function restoreCaBundles(context: HelmContext, base: HelmRevision): Promise<void> {
  const crds = (await readManifest(context.reader, base)).filter(isCrd) as Crd[];
  await mapConcurrently(crds, async ({ metadata, spec: { conversion } }) => {
    const caBundle = Buffer.from(
      String(getValueAt(conversion, 'webhook', 'clientConfig', 'caBundle') ?? ''),
      'base64',
    );
    if (!caBundle.includes('BEGIN CERTIFICATE')) return;
    await updateLiveCrd(context, metadata.name, async (live) => {
      if (!hasConversionWebhook(live)) return live;
      const liveConversion = live.spec.conversion;
      const clientConfig = {
        ...liveConversion?.webhook?.clientConfig,
        caBundle: caBundle.toString('base64'),
      };
      const restored = { ...liveConversion, webhook: { ...liveConversion?.webhook, clientConfig } };
      const next = { ...live, spec: { ...live.spec, conversion: restored } };
      const authored = selectLaterFields(live, next, HOP_MANAGERS);
      const isRotated =
        getValueAt(authored, 'spec', 'conversion', 'webhook', 'clientConfig', 'caBundle') !==
        clientConfig.caBundle;
      return isRotated ? live : writeCrd(context, live, next);
    });
  });
}
