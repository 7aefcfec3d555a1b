import {
  UserError,
  type ApplyResult,
  type ApprovalRequest,
  type ClusterPhase,
  type ClusterStatus,
  type Page,
  type Plan,
  type PlanRequest,
  type Rollout,
  type RolloutAction,
  type RolloutPhase,
  type RolloutUpdate,
  type RolloutView,
} from '#model';
import { describeStart, withClaimedClusters, type RolloutRepository, type RolloutState } from '#rollouts';
import { ROLLOUT_COMMANDS, approveStage, resolveApprovalStage } from '#scheduler';
import type { AuditAction } from '../auth/audit.js';
import type { Authorizer } from '../auth/authorizer.js';
import { VisibilityFilter } from '../auth/visibility-filter.js';
import { selectPage, type ListOptions } from '../pagination.js';
import { watchRollout, type WatchCursor } from './watch.js';

/** Plans, creates, watches and controls rollouts. */
export class RolloutService {
  constructor(
    private readonly rolloutRepository: RolloutRepository,
    private readonly authorizer: Authorizer,
  ) {}

  async createPlan(request: PlanRequest, waitMs: number): Promise<Plan> {
    await this.authorizer.requirePermission('plan', { action: 'rollout.plan', target: request.spec.product });
    const { view } = await this.rolloutRepository.plans.createDraft(request, this.authorizer.caller.selector);
    await this.rolloutRepository.store.jobs.add({ kind: 'plan', plan: view.id });
    return this.getPlan(view.id, waitMs);
  }

  async getPlan(id: string, waitMs: number): Promise<Plan> {
    const plan = await this.rolloutRepository.plans.waitForPlan(id, waitMs);
    return (await this.visibility()).filterPlan(plan);
  }

  async create(rollout: Rollout, planId?: string): Promise<{ view: RolloutView } & ApplyResult> {
    const { authorizer } = this;
    const auditAction = describeStart(rollout);
    await authorizer.requirePermission('start', auditAction);
    const result = await this.rolloutRepository.create(rollout, authorizer.caller, planId);
    if (result !== 'unchanged') await authorizer.recordChange(auditAction);
    return { view: await this.get(rollout.metadata.name), result };
  }

  async get(name: string): Promise<RolloutView> {
    const { state, visibility } = await this.requireRollout(name);
    return loadRolloutView(state, visibility);
  }

  async list(options: ListOptions & { phase?: RolloutPhase; product?: string }): Promise<Page<RolloutView>> {
    const { phase, product } = options;
    const visibility = await this.visibility();
    const loadVisibleView = async (id: string): Promise<RolloutView | []> => {
      const state = await this.rolloutRepository.findById(id);
      if (!state || (product && state.storedRollout.product.name !== product)) return [];
      if (
        !(await state.read(
          (scheduler) => scheduler.exists && visibility.isRolloutVisible(scheduler, state.storedRollout),
        ))
      )
        return [];
      const view = await loadRolloutView(state, visibility);
      return phase && view.status.phase !== phase ? [] : view;
    };
    return selectPage(async (limit, after) => {
      const page = await this.rolloutRepository.store.rolloutIds.getPage(limit, after);
      return { ...page, items: (await Promise.all(page.items.map(loadVisibleView))).flat() };
    }, options);
  }

  async listClusters(
    name: string,
    { limit, continue: after = '', phase }: { limit: number; continue?: string; phase?: ClusterPhase },
  ): Promise<Page<ClusterStatus>> {
    const { state, visibility } = await this.requireRollout(name);
    return state.read((scheduler) => {
      const names = [...scheduler.entries.values()]
        .filter((entry) => !entry.isSkewOnly && entry.name > after && (!phase || entry.phase === phase))
        .map((entry) => entry.name)
        .filter(visibility.isClusterVisible)
        .sort();
      const items = visibility.filterClusters(scheduler, names.slice(0, limit));
      return names.length > limit ? { items, continue: names[limit - 1] } : { items };
    });
  }

  async watch(name: string, stop: AbortSignal, after?: WatchCursor): Promise<AsyncIterable<RolloutUpdate>> {
    const { state } = await this.requireRollout(name);
    return watchRollout(this.rolloutRepository.store, state, {
      loadVisibility: () => this.visibility(),
      stop,
      after,
    });
  }

  async applyAction(name: string, action: RolloutAction): Promise<RolloutView> {
    const auditAction = { action: `rollout.${action}`, target: name };
    await this.authorizer.requirePermission(action === 'pause' ? 'pause' : 'steer', auditAction);
    const { state, visibility } = await this.requireRollout(name);
    // A rollback is never blocked, so the rollout's own selector does not restrict it.
    if (action === 'rollback' || !visibility.hasSameSelector(state.storedRollout))
      await this.requireAllClustersVisible(state, visibility, auditAction);
    const by = this.authorizer.caller.name;
    const applyChange = (taken: ReadonlySet<string>): Promise<boolean> =>
      state.change((scheduler, now) => ROLLOUT_COMMANDS[action](scheduler, { by, now, taken }));
    const mayReopen = action === 'retry' || action === 'rollback';
    const hasChanged = await (mayReopen
      ? withClaimedClusters(this.rolloutRepository, state, applyChange)
      : applyChange(new Set()));
    if (hasChanged) await this.authorizer.recordChange(auditAction);
    return loadRolloutView(state, visibility);
  }

  async approve(name: string, request: ApprovalRequest): Promise<RolloutView> {
    const { authorizer } = this;
    const auditAction = { action: 'rollout.approve', target: name };
    await authorizer.requirePermission('approve', auditAction);
    const { state, visibility } = await this.requireRollout(name);
    const { name: by, user = by, role } = authorizer.caller;
    const { createdBy, digest } = await state.read(({ header }) => header);
    if (role !== 'admin' && (createdBy === by || (state.storedRollout.user ?? createdBy) === user)) {
      await authorizer.deny(auditAction, `You started the rollout ${name}, so someone else must approve it.`);
    }
    const stage = await state.read((scheduler) => resolveApprovalStage(scheduler, request));
    if (!visibility.hasSameSelector(state.storedRollout))
      await this.requireAllClustersVisible(state, visibility, auditAction, stage);
    const isNew = await state.change((scheduler, now) =>
      approveStage(scheduler, { ...request, stage }, by, now),
    );
    if (isNew) await authorizer.recordChange({ ...auditAction, detail: `stage ${stage}, digest ${digest}` });
    return loadRolloutView(state, visibility);
  }

  delete(name: string): Promise<void> {
    const auditAction = { action: 'rollout.delete', target: name };
    return this.authorizer.runAudited('steer', auditAction, async () => {
      const { state, visibility } = await this.requireRollout(name);
      if (!visibility.hasSameSelector(state.storedRollout))
        await this.requireAllClustersVisible(state, visibility, auditAction);
      await this.rolloutRepository.delete(name, state);
    });
  }

  private visibility(): Promise<VisibilityFilter> {
    return VisibilityFilter.create(this.rolloutRepository.store, this.authorizer);
  }

  /** Throws not-found if the rollout has none of the caller's clusters. */
  private async requireRollout(name: string): Promise<{ state: RolloutState; visibility: VisibilityFilter }> {
    const [state, visibility] = await Promise.all([
      this.rolloutRepository.findByName(name),
      this.visibility(),
    ]);
    if (
      state &&
      (visibility.hasSameSelector(state.storedRollout) ||
        (await state.read((scheduler) => visibility.isRolloutVisible(scheduler, state.storedRollout))))
    ) {
      return { state, visibility };
    }
    throw new UserError('not-found', `There is no Rollout ${name}. "fleetstep get rollouts" lists them.`);
  }

  private async requireAllClustersVisible(
    state: RolloutState,
    visibility: VisibilityFilter,
    auditAction: AuditAction,
    stage?: string,
  ): Promise<void> {
    if (
      !(await state.read((scheduler) => visibility.hasHiddenClusters(scheduler, state.storedRollout, stage)))
    )
      return;
    await this.authorizer.deny(
      auditAction,
      `${stage ? `The stage ${stage}` : 'The rollout'} has clusters outside your selector "${this.authorizer.caller.selector}". Ask someone whose selector covers them all; "fleetstep freeze" blocks hops on your own.`,
    );
  }
}

async function loadRolloutView(state: RolloutState, visibility: VisibilityFilter): Promise<RolloutView> {
  return {
    ...state.storedRollout.resource,
    status: await state.read((scheduler) => visibility.filterStatus(scheduler, state.storedRollout)),
  };
}
