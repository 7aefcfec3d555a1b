import { isDeepStrictEqual } from 'node:util';
import {
  API_VERSION,
  createAuditEntry,
  hasPermission,
  narrowSelector,
  parseDuration,
  parseSelector,
  type AutoUpgrade,
  type ResolvedProduct,
  type Rollout,
} from '#model';
import { computeDigest } from '#planner';
import { loadAuthor, describeStart } from '#rollouts';
import { getClusterStatuses } from '#scheduler';
import type { Lease } from '#store';
import {
  buildCatalog,
  compareVersions,
  decideAutoUpgrade,
  isVersion,
  type AutoUpgradeDecision,
} from '#versions';
import {
  findFailedReleases,
  summarizeAttempts,
  RECONCILE_INTERVAL_MS,
  buildRolloutName,
  getAttemptState,
  buildAutoUpgradeStatus,
  type AutoUpgradeAttempt,
  type WaitDecision,
} from './attempts.js';
import { observeClusters } from '../observe/refresh.js';
import type { WorkerContext } from '../worker-context.js';

const RETRY_DELAY_MS = 10_000;
/** The number of recent attempts whose state is refreshed: an ended rollout can still be retried or rolled back. */
const REFRESHED_ATTEMPT_COUNT = 10;

interface AutoUpgradeState {
  attempts: AutoUpgradeAttempt[];
  /** A digest of the spec and the Product. When it changes, every selected cluster is observed again. */
  offer?: string;
  /** The resource revisions at the last reconcile. While they are unchanged, nothing is due before `observeParts`. */
  inputs?: string;
  lookAt?: number;
}

/** Starts the rollouts of AutoUpgrades. It runs in every worker, with one lease for each AutoUpgrade. */
export class AutoUpgradeController {
  private readonly states;
  private readonly statuses;
  /** By AutoUpgrade name, the time before which this worker does not reconcile it. */
  private readonly notBefore = new Map<string, number>();

  constructor(private readonly workerContext: WorkerContext) {
    this.states = workerContext.store.records.autoUpgradeState;
    this.statuses = workerContext.store.records.autoUpgradeStatuses;
  }

  /** Starts the reconciles that are due, and does not await them. Costs a few reads if none is due. */
  async reconcileAll(now: number): Promise<void> {
    const { autoUpgrades, products, clusters, tokens } = this.workerContext.store;
    const { revision, values } = await autoUpgrades.getAll();
    if (values.size === 0) return;
    const inputs = [
      revision,
      await products.revision(),
      await clusters.revision(),
      await tokens.revision(),
    ].join();
    for (const name of values.keys()) void this.reconcileIfDue(name, inputs, now);
  }

  private async reconcileIfDue(name: string, inputs: string, now: number): Promise<void> {
    const { store, log, leaseMs, stopping } = this.workerContext;
    if (now < (this.notBefore.get(name) ?? 0)) return;
    this.notBefore.set(name, Infinity);
    try {
      const due = await this.isDue(name, inputs, now);
      const lease = due && (await store.leases.acquire(`auto-upgrade:${name}`, leaseMs));
      if (lease) await this.reconcileAutoUpgrade(name, inputs, now, lease).finally(() => lease.release());
      this.notBefore.delete(name);
    } catch (err) {
      if (!stopping.aborted) log.warn({ err, autoUpgrade: name }, 'Failed to reconcile an AutoUpgrade');
      this.notBefore.set(name, now + RETRY_DELAY_MS);
    }
  }

  private async isDue(name: string, inputs: string, now: number): Promise<boolean> {
    const autoUpgradeState = await this.states.get<AutoUpgradeState>(name);
    if (autoUpgradeState?.inputs !== inputs || now >= (autoUpgradeState.lookAt ?? 0)) return true;
    const running = autoUpgradeState.attempts.find(({ state }) => state === 'underway');
    return (
      !!running &&
      getAttemptState(running, await this.workerContext.rolloutRepository.getStatus(running.rollout)) !==
        'underway'
    );
  }

  private async reconcileAutoUpgrade(name: string, inputs: string, now: number, lease: Lease): Promise<void> {
    const { store, rolloutRepository, stopping } = this.workerContext;
    const stored = await store.autoUpgrades.get(name);
    if (!stored) return;
    const autoUpgradeState = await this.loadState(name);
    const saveState = async (wait: WaitDecision): Promise<void> => {
      lease.guard();
      await this.states.put(name, autoUpgradeState);
      await this.statuses.put(name, buildAutoUpgradeStatus(autoUpgradeState.attempts, wait));
    };

    const author = await loadAuthor(store, stored, now);
    if (!author || !hasPermission(author, 'start')) {
      Object.assign(autoUpgradeState, { inputs, lookAt: now + RETRY_DELAY_MS });
      const reason = `Its author ${stored.createdBy} may no longer start rollouts. Apply it again as someone who may`;
      return saveState({ action: 'wait', reason });
    }
    let decision = await this.decideAction(
      withCallerSelector(stored.resource, author.selector),
      autoUpgradeState,
      inputs,
      now,
    );
    // Observing is slow. An AutoUpgrade that was deleted or changed meanwhile must not start a rollout.
    if (stopping.aborted || !isDeepStrictEqual(await store.autoUpgrades.get(name), stored)) return;
    if (!isDeepStrictEqual(await loadAuthor(store, stored, Date.now()), author)) return;
    if (decision.action === 'start') {
      const { to, from } = decision;
      const spec = { ...stored.resource.spec.rollout, to, from };
      const rollout = await this.chooseRolloutName(name, to, autoUpgradeState.attempts);
      const attempt: AutoUpgradeAttempt = {
        rollout,
        product: spec.product,
        to,
        state: 'starting',
        failed: [],
        startedAt: now,
        inputs,
      };
      autoUpgradeState.attempts = [
        ...autoUpgradeState.attempts.filter((item) => item.rollout !== rollout),
        attempt,
      ];
      autoUpgradeState.lookAt = now;
      decision = createWaitDecision(attempt);
      await saveState(decision);
      const metadata = { ...stored.resource.metadata, name: rollout };
      const resource: Rollout = { apiVersion: API_VERSION, kind: 'Rollout', metadata, spec };
      await rolloutRepository.create(resource, author);
      const audit = createAuditEntry(
        { ...author, from: name },
        { ...describeStart(resource), outcome: 'done' },
        new Date(),
      );
      this.workerContext.log.info({ audit }, 'Audit');
      await store.audit.append(audit);
      attempt.state = 'underway';
    }
    autoUpgradeState.inputs = inputs;
    autoUpgradeState.lookAt = Math.min(decision.until ?? Infinity, now + RECONCILE_INTERVAL_MS);
    await saveState(decision);
  }

  private async loadState(name: string): Promise<AutoUpgradeState> {
    // The status is deleted with its AutoUpgrade, so a recreated one starts with no attempts.
    const autoUpgradeState = (await this.statuses.get(name))
      ? await this.states.get<AutoUpgradeState>(name)
      : undefined;
    const attempts = (autoUpgradeState?.attempts ?? []).map((attempt, index, { length }) =>
      length - index <= REFRESHED_ATTEMPT_COUNT || attempt.state === 'underway'
        ? this.refreshAttempt(attempt)
        : attempt,
    );
    return { ...autoUpgradeState, attempts: await Promise.all(attempts) };
  }

  private async refreshAttempt(attempt: AutoUpgradeAttempt): Promise<AutoUpgradeAttempt> {
    const { rolloutRepository } = this.workerContext;
    const state = getAttemptState(attempt, await rolloutRepository.getStatus(attempt.rollout));
    if (state !== 'stopped' && state !== 'stalled') return { ...attempt, state, failed: [] };
    const rollout = await rolloutRepository.findByName(attempt.rollout);
    const clusters = await rollout?.read((scheduler) =>
      getClusterStatuses(scheduler, scheduler.entries.keys()),
    );
    return { ...attempt, state, failed: clusters ? findFailedReleases(clusters) : attempt.failed };
  }

  private async decideAction(
    { spec }: AutoUpgrade,
    autoUpgradeState: AutoUpgradeState,
    inputs: string,
    now: number,
  ): Promise<AutoUpgradeDecision> {
    const running = autoUpgradeState.attempts.find(({ state }) => state === 'underway');
    if (running) return createWaitDecision(running);
    const { store, lister } = this.workerContext;
    const requested = await store.products.get(spec.rollout.product);
    const listed = requested && (await lister.refresh(requested.resolved, RECONCILE_INTERVAL_MS / 2));
    if (listed?.failure) return { action: 'wait', reason: listed.failure };
    const product = await store.products.get(spec.rollout.product);
    if (!product) return { action: 'wait', reason: `There is no Product ${spec.rollout.product}` };

    const specDigest = computeDigest([spec, product.resolved]);
    const installed = await this.loadInstalledVersions(
      spec,
      product.resolved,
      specDigest !== autoUpgradeState.offer,
    );
    autoUpgradeState.offer = specDigest;
    const minAgeMs = parseDuration(spec.minAge ?? '0s');
    const eligibleAt = Object.entries(product.firstSeen).map(([version, firstSeenAt]) => [
      version,
      minAgeMs && firstSeenAt + minAgeMs,
    ]);
    const matching = autoUpgradeState.attempts.filter((attempt) => attempt.product === spec.rollout.product);
    return decideAutoUpgrade({
      follow: spec.follow,
      catalog: buildCatalog(product.resolved),
      installed,
      eligibleAt: Object.fromEntries(eligibleAt),
      ...summarizeAttempts(matching, inputs, now),
      now,
    });
  }

  /** The lowest version on each selected cluster. A stale value is harmless, because the plan observes again. */
  private async loadInstalledVersions(
    { rollout }: AutoUpgrade['spec'],
    product: ResolvedProduct,
    shouldObserveAll: boolean,
  ): Promise<string[]> {
    const { clusters, observations } = this.workerContext.store;
    const matchesSelector = parseSelector(rollout.clusterSelector);
    const names = [...(await clusters.getAll()).values.values()]
      .filter(
        ({ metadata, spec }) => matchesSelector(metadata.labels) && spec.managementState !== 'Unmanaged',
      )
      .map(({ metadata }) => metadata.name);

    const cached = shouldObserveAll ? undefined : await observations.get(product.name, names);
    const unobserved = names.filter((name) => !cached?.get(name)?.some(({ version }) => version));
    if (unobserved.length > 0) await observeClusters(this.workerContext, product, unobserved);
    return [...(await observations.get(product.name, names)).values()].flatMap((rows) => {
      const versions = rows.map(({ version }) => version ?? rollout.assumeVersion ?? '');
      return versions.filter(isVersion).sort(compareVersions).slice(0, 1);
    });
  }

  /** Reuses the name of an attempt that is `starting` or `refused`. Any other name in use gets a numeric suffix. */
  private async chooseRolloutName(
    autoUpgrade: string,
    to: string,
    attempts: AutoUpgradeAttempt[],
  ): Promise<string> {
    for (let serial = 1; ; serial++) {
      const name = buildRolloutName(autoUpgrade, to, serial);
      const matching = attempts.find(({ rollout }) => rollout === name);
      const isAvailable = matching
        ? ['starting', 'refused'].includes(matching.state)
        : !(await this.workerContext.rolloutRepository.findByName(name));
      if (isAvailable) return name;
    }
  }
}

function withCallerSelector({ spec, ...rest }: AutoUpgrade, callerSelector: string | undefined): AutoUpgrade {
  const clusterSelector = narrowSelector(spec.rollout.clusterSelector, callerSelector);
  return { ...rest, spec: { ...spec, rollout: { ...spec.rollout, clusterSelector } } };
}

function createWaitDecision({ rollout }: AutoUpgradeAttempt): WaitDecision {
  return { action: 'wait', reason: `Waiting for the rollout ${rollout} to end` };
}
