import type { HubClient } from '#client';
import type { ClusterStatus, RolloutStatus, RolloutUpdate, RolloutView } from '#model';
import { formatNextStep, renderPhaseLine, renderClusters, withStyle, type StyledLine } from '#presentation';
import { EXIT } from './exit-codes.js';
import { printOutput, getTextStream, printWarning, writeLines, type OutputOptions } from './output.js';
import { renderClusterChanges, renderLiveProgress } from './render/progress.js';
import { openLiveDisplay } from './live-display.js';

/** Returns the exit code, or `undefined` while the rollout can still progress. */
export function getExitCode({ phase, stalled }: RolloutStatus): number | undefined {
  if (phase === 'Succeeded') return EXIT.done;
  if (phase === 'Failed' || phase === 'Aborted') return EXIT.failed;
  if (phase === 'Refused') return EXIT.refused;
  return stalled ? EXIT.unfinished : undefined;
}

/** A timer with a longer delay fires immediately. */
const MAX_TIMER_DELAY_MS = 2 ** 31 - 1;

export function createTimeoutSignal(timeoutMs: number): AbortSignal {
  return AbortSignal.timeout(Math.min(timeoutMs, MAX_TIMER_DELAY_MS));
}

export interface WatchOptions {
  timeoutMs?: number;
  /** Returns an exit code to stop watching, or `undefined` to continue. */
  resolveExitCode?: typeof getExitCode;
  /** Also log what happened before the first update. */
  fromStart?: boolean;
}

/** Shows a rollout's progress until it ends, the timeout elapses or SIGINT arrives. Returns the exit code. */
export async function watchRollout(
  hub: HubClient,
  rollout: RolloutView,
  options: OutputOptions,
  { timeoutMs, resolveExitCode = getExitCode, fromStart = false }: WatchOptions,
): Promise<number> {
  const { name } = rollout.metadata;
  const stream = getTextStream(options);
  const tracker = new RolloutTracker(rollout, resolveExitCode, fromStart);
  const display = openLiveDisplay(stream, (height) => tracker.live(height));
  const controller = new AbortController();
  const interrupt = (): void => controller.abort(EXIT.interrupted);
  const timeoutSignal = timeoutMs === undefined ? undefined : createTimeoutSignal(timeoutMs);
  timeoutSignal?.addEventListener('abort', () => controller.abort(EXIT.unfinished));
  process.once('SIGINT', interrupt);
  const onDisconnect = (error: Error): void =>
    display.log([withStyle('yellow', `${error.message} Trying again…`)]);
  try {
    for await (const update of hub.watchRollout(name, { signal: controller.signal, onDisconnect })) {
      display.log(tracker.applyUpdate(update, !display.live));
      if (resolveExitCode(update.status) !== undefined) break;
    }
  } catch (error) {
    if (!controller.signal.aborted) throw error;
  } finally {
    process.off('SIGINT', interrupt);
    display.close();
  }

  const clusters = tracker.clusters ?? (await hub.listRolloutClusters(name));
  const last = { ...rollout, status: { ...tracker.status, clusters } };
  const renderOptions = { wide: options.output === 'wide', now: Date.now() };
  writeLines(stream, [
    '',
    renderPhaseLine(name, last.status, renderOptions.now),
    ...renderClusters(last, renderOptions),
  ]);
  await printOutput(options, last);
  const exitCode = resolveExitCode(last.status);
  if (exitCode !== undefined) return exitCode;
  const code = controller.signal.reason as number;
  const cause = code === EXIT.unfinished ? '--timeout elapsed' : 'Stopped watching';
  printWarning(`\n${cause}; the rollout continues. To follow it: fleetstep rollout wait ${name}`);
  return code;
}

/** Tracks a rollout's state. The cost of an update is proportional to the clusters that changed. */
class RolloutTracker {
  status: RolloutStatus;
  private readonly name: string;
  private clustersByName?: Map<string, ClusterStatus>;
  private readonly upgrading = new Map<string, ClusterStatus>();
  private lastStatusKey = '';

  constructor(
    rollout: RolloutView,
    private readonly resolveExitCode: typeof getExitCode,
    private readonly fromStart: boolean,
  ) {
    this.name = rollout.metadata.name;
    this.status = rollout.status;
  }

  /** Absent until the first update. */
  get clusters(): ClusterStatus[] | undefined {
    return (
      this.clustersByName && [...this.clustersByName.values()].sort((a, b) => (a.name < b.name ? -1 : 1))
    );
  }

  /** Returns the lines that the update adds to the log. */
  applyUpdate({ status, clusters }: RolloutUpdate, activity: boolean): StyledLine[] {
    const now = Date.now();
    const isInitialState = !this.clustersByName && !this.fromStart;
    const clustersByName = (this.clustersByName ??= new Map());
    const lines = clusters.flatMap((cluster) => {
      const before = clustersByName.get(cluster.name);
      clustersByName.set(cluster.name, cluster);
      if (cluster.phase === 'Upgrading') this.upgrading.set(cluster.name, cluster);
      else this.upgrading.delete(cluster.name);
      return isInitialState ? [] : renderClusterChanges(before, cluster, { activity, now });
    });
    this.status = status;
    const statusKey = `${status.phase} ${status.reason} ${status.until} ${status.awaitingApproval}`;
    if (statusKey === this.lastStatusKey || this.resolveExitCode(status) !== undefined) return lines;
    this.lastStatusKey = statusKey;
    const next = formatNextStep(this.name, status);
    return [
      ...lines,
      ...(activity ? [renderPhaseLine(this.name, status, now)] : []),
      ...(next ? [next] : []),
    ];
  }

  live(height: number): StyledLine[] {
    return renderLiveProgress(this.status, [...this.upgrading.values()], height, Date.now());
  }
}
