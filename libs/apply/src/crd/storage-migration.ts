import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { ApiError } from '#kube';
import { formatDuration } from '#model';
import { type Crd, findReadableVersion, getStorageVersion, getCustomResourceType } from '#objects';
import { assertObjectsReadable } from './preflight.js';
import { truncateMessage, type CrdContext, throwCrdRefusal, updateLiveCrd } from './live-crd.js';
import { rewriteObjects } from './rewrite.js';

/** Migration progress. It is stored as a condition of the CRD, so that any worker can resume. */
interface MigrationProgress {
  generation?: number;
  migratedCount: number;
  after?: string;
}

const CONDITION_TYPE = 'FleetstepMigrating';
const PROGRESS_PATTERN = /^Rewrote (\d+) objects at generation (\d+); next is (\S+)$/;

/** An API server finishes requests with the old storage version for this long, and its peers lag too. */
const STORAGE_GRACE_PERIOD_MS = 5000;

/**
 * Rewrites every object in the CRD's storage version, which must be served, then trims `storedVersions`. `onReady` is
 * called before the first rewrite, once the server no longer stores writes in the old version.
 */
export async function migrateStorage(
  io: CrdContext,
  crd: Crd,
  retiring: string[],
  onReady: () => Promise<void>,
): Promise<void> {
  const { name, generation } = crd.metadata;
  const version = getStorageVersion(crd);
  let { migratedCount, after } = parseProgress(crd);
  if (!after) {
    io.report(`Waiting for ${name} to be stored as ${version}`);
    await waitForStorageVersion(io, crd);
  }
  await onReady();

  const query = { ...getCustomResourceType(crd, version), metadataOnly: true };
  for await (const page of io.reader.listPages(query, { after, signal: io.signal })) {
    await rewriteObjects(io, page.items, { crd, retiring, all: true });
    migratedCount += page.items.length;
    after = page.continue;
    const total = page.remaining === undefined && after ? '' : ` of ${migratedCount + (page.remaining ?? 0)}`;
    io.report(`Migrated ${migratedCount}${total} ${name} to ${version}`);
    if (after) await writeStatus(io, crd, { generation, migratedCount, after });
  }
  await writeStatus(io, crd, undefined);
}

/** Removes the versions in `retiring` from every object's `managedFields`. Other objects are not written. */
export async function removeManagedVersions(io: CrdContext, crd: Crd, retiring: string[]): Promise<void> {
  const version = findReadableVersion(crd);
  if (!version || retiring.length === 0) return;
  const query = { ...getCustomResourceType(crd, version), metadataOnly: true };
  await waitUntil(io, crd, `${version} is not served`, async () => Boolean(await io.reader.resource(query)));
  for await (const { items } of io.reader.listPages(query, { signal: io.signal })) {
    await rewriteObjects(io, items, { crd, retiring, all: false });
  }
}

/** A storage version that the webhook cannot convert to would make every write fail. */
export function waitForConversion(io: CrdContext, crd: Crd, version: string): Promise<void> {
  io.report(`Checking that ${crd.metadata.name} can be read as ${version}`);
  return waitUntil(io, crd, `its objects cannot be read as ${version}`, async () => {
    await assertObjectsReadable(io.reader, crd, version, { signal: io.signal });
    return true;
  });
}

async function waitForStorageVersion(io: CrdContext, crd: Crd): Promise<void> {
  const type = getCustomResourceType(crd, getStorageVersion(crd));
  const hash = createHash('sha256')
    .update(`${type.apiVersion}/${type.kind}`)
    .digest()
    .toString('base64', 0, 8);
  await waitUntil(io, crd, `the server does not store it as ${getStorageVersion(crd)}`, async () => {
    const resource = await io.reader.resource(type, { fresh: true });
    return Boolean(resource) && (resource?.storageVersionHash ?? hash) === hash;
  });
  await sleep(STORAGE_GRACE_PERIOD_MS, undefined, { signal: io.signal });
}

/** Polls `condition` until `io.timeout` elapses. Discovery and webhooks cannot be watched. */
async function waitUntil(
  io: CrdContext,
  crd: Crd,
  failureMessage: string,
  condition: () => Promise<boolean>,
): Promise<void> {
  const deadline = Date.now() + io.timeout;
  for (let delayMs = 50; ; delayMs = Math.min(2 * delayMs, 2000)) {
    let cause = '';
    try {
      if (await condition()) return;
    } catch (error) {
      if (!(error instanceof ApiError) || error.status === 401 || error.status === 403) throw error;
      cause = `: ${truncateMessage(error)}`;
    }
    if (Date.now() >= deadline)
      throwCrdRefusal('unhealthy', crd, `after ${formatDuration(io.timeout)}, ${failureMessage}${cause}.`);
    await sleep(delayMs, undefined, { signal: io.signal });
  }
}

function parseProgress(crd: Crd): MigrationProgress {
  const message = crd.status?.conditions?.find(({ type }) => type === CONDITION_TYPE)?.message;
  const [, migratedCount, generation, after] = PROGRESS_PATTERN.exec(message ?? '') ?? [];
  // If the generation has changed, migrated objects may have been stored in another version again.
  return Number(generation) === crd.metadata.generation
    ? { migratedCount: Number(migratedCount), after }
    : { migratedCount: 0 };
}

/** Stores `progress`, or completes the migration if it is undefined. */
async function writeStatus(io: CrdContext, crd: Crd, progress: MigrationProgress | undefined): Promise<void> {
  const version = getStorageVersion(crd);
  await updateLiveCrd(io, crd.metadata.name, async (live) => {
    if (live.metadata.uid !== crd.metadata.uid || getStorageVersion(live) !== version) {
      throwCrdRefusal(
        'stored-version',
        crd,
        `another client changed its storage version during the migration to ${version}. Stop that client, then retry.`,
      );
    }
    const others = (live.status?.conditions ?? []).filter(({ type }) => type !== CONDITION_TYPE);
    const message = `Rewrote ${progress?.migratedCount} objects at generation ${progress?.generation}; next is ${progress?.after}`;
    const status = progress
      ? { conditions: [...others, { type: CONDITION_TYPE, status: 'True', reason: 'InProgress', message }] }
      : { conditions: others, storedVersions: [version] };
    return (await io.writer.patch(live, { status }, { subresource: 'status', signal: io.signal })) as Crd;
  });
}
