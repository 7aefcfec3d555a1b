import { isDeepStrictEqual } from 'node:util';
import {
  type ApplyContext,
  indexByKey,
  EarlyExit,
  createImageRedirect,
  type ImageRedirect,
  mapConcurrently,
  type Retry,
  unpackTransitions,
  type UpgradeChangeSet,
} from '#apply';
import { getObjectKey, type KubeObject } from '#objects';
import type { DriverContext } from '../driver.js';
import { type ChartLoader } from './chart.js';
import { HelmWriteInterceptor } from './write-interceptor.js';
import { describeFailure } from './describe-failure.js';
import { readLastApplied } from './last-applied.js';
import { readManifest } from './manifest.js';
import { transferFieldOwnership } from './field-ownership.js';
import type { HelmChange } from './prepare.js';
import { assertNotBusy } from './read.js';
import { withRequestRetries } from './api-proxy.js';
import { withRemovedApiFilter } from './removed-apis.js';
import { HelmError, type HelmCommand, runHelm } from './run-helm.js';
import {
  usesServerSideApply,
  type HelmHistory,
  readHistory,
  isPending,
  type HelmRevision,
  setStatus,
} from './release-storage.js';

/** Helm's `--timeout` applies to each hook. The process timeout allows for this many hooks that use all of it. */
const MAX_SLOW_HOOK_COUNT = 3;

export interface HelmContext extends ApplyContext {
  charts: ChartLoader;
  driverContext: DriverContext;
}

export async function readCurrentHistory(
  { reader }: HelmContext,
  { release }: HelmChange,
): Promise<HelmHistory | undefined> {
  const history = await readHistory(reader, release.namespace, release.name);
  if (history) assertNotBusy(history);
  return history;
}

async function failPendingRevision(
  context: HelmContext,
  change: HelmChange,
  history: HelmHistory | undefined,
): Promise<HelmHistory | undefined> {
  if (!history || !isPending(history.latest)) return history;
  const { latest } = history;
  context.report(`Closing revision ${latest.number}, which was left ${latest.status}`);
  await setStatus(context, latest, { status: 'failed', description: 'Interrupted: fleetstep stopped Helm' });
  return readCurrentHistory(context, change);
}

export async function runHelmCommand(
  context: HelmContext,
  change: HelmChange,
  { retry, ...invocation }: Pick<HelmCommand, 'command' | 'flags' | 'chart' | 'values'> & { retry: Retry },
  initialHistory: HelmHistory | undefined,
): Promise<void> {
  const { reader, driverContext, signal, timeout } = context;
  const { release } = change;
  const isRollback = change.direction === 'rollback';
  const history = await failPendingRevision(context, change, initialHistory);
  const base = history?.revisions.find(({ number }) => number === change.base);
  const rollbackTransitions = isRollback
    ? new Map(
        unpackTransitions(change.objects.transitions).map((transition) => [
          getObjectKey((transition.before ?? transition.after) as KubeObject),
          transition,
        ]),
      )
    : undefined;
  const written = await readLastApplied(driverContext, history, base);
  const from = isRollback && base ? await withEditedObjects(context, written, history, base) : written;
  const interceptor = new HelmWriteInterceptor(context, {
    driverContext,
    release,
    rollbackTransitions,
    from,
    ...(!isRollback && {
      retainedKeys: change.objects.retainedKeys,
      redirect: getImageRedirect(change.objects, from),
    }),
  });
  // An upgrade compares with the deployed revision and applies as the last one did. A rollback compares with
  // the last one, and applies as its target did.
  const compared = !isRollback && history?.current.status === 'deployed' ? history.current : history?.latest;
  const applyMethodRevision = isRollback ? base : history?.latest;
  const serverSide =
    invocation.command === 'install' || (await usesServerSideApply(reader, applyMethodRevision));

  context.report(`Running helm ${invocation.command}`);
  await runHelm({
    ...invocation,
    release,
    // The interceptor preserves local changes, so a field manager conflict would be a false positive.
    flags: [...invocation.flags, `--timeout=${timeout}ms`, ...(serverSide ? ['--force-conflicts'] : [])],
    cluster: withRequestRetries(
      await withRemovedApiFilter(context, compared, interceptor.handle),
      retry,
      timeout,
    ),
    timeoutMs: MAX_SLOW_HOOK_COUNT * timeout + 120_000,
    signal,
  }).catch(async (error: unknown) => {
    if (!(error instanceof HelmError || error instanceof EarlyExit)) throw error;
    // A release that is left pending would block `helm` for its users.
    await failPendingRevision(context, change, await readCurrentHistory(context, change));
    throw error instanceof EarlyExit
      ? error
      : new EarlyExit(await describeFailure(context, change, invocation.command, error));
  });
}

function getImageRedirect({ watched, edits }: UpgradeChangeSet, from: KubeObject[]): ImageRedirect {
  const live = [...watched.map(({ object }) => object), ...edits.flatMap((edit) => edit.live ?? [])];
  return createImageRedirect(indexByKey(from), indexByKey(live), {});
}

/**
 * `readLastApplied` treats an object that was edited later as unwritten, but a completed revision wrote all objects.
 */
async function withEditedObjects(
  { reader }: HelmContext,
  written: KubeObject[],
  history: HelmHistory | undefined,
  base: HelmRevision,
): Promise<KubeObject[]> {
  const completed = history?.revisions.findLast(
    ({ number, status }) => number > base.number && ['deployed', 'superseded'].includes(status),
  );
  if (!completed) return written;
  const [previous, upgraded] = await Promise.all([
    readManifest(reader, base),
    readManifest(reader, completed),
  ]);
  const [previousByKey, upgradedByKey] = [indexByKey(previous), indexByKey(upgraded)];
  return written.map((object) =>
    isDeepStrictEqual(object, previousByKey.get(getObjectKey(object)))
      ? (upgradedByKey.get(getObjectKey(object)) ?? object)
      : object,
  );
}

export async function transferAllOwnership(
  context: HelmContext,
  change: HelmChange,
  objects: KubeObject[],
): Promise<void> {
  const latest = objects.length > 0 ? (await readCurrentHistory(context, change))?.latest : undefined;
  if (!latest) return;
  const serverSide = await usesServerSideApply(context.reader, latest);
  await mapConcurrently(objects, (object) => transferFieldOwnership(context, object, serverSide));
}
