import { isDeepStrictEqual } from 'node:util';
import {
  buildFreezeWindow,
  formatList,
  UserError,
  type ChatService,
  type ProductSpec,
  type RestoreResult,
} from '#model';
import { resetRestoredRollouts, type RolloutRepository } from '#rollouts';
import type { ResourceCollections, Store } from '#store';
import type { Authorizer } from './auth/authorizer.js';
import { buildLinkKey } from './chat-links.js';
import { refreshPresets } from './refresh-presets.js';

const FREEZE_NAME = 'restored';
const MAX_LISTED_NAMES = 5;

/** The collections from which a restore deletes only with `replace`, by their kind in `fleetstep get`. */
const PROTECTED_COLLECTIONS = {
  cluster: 'clusters',
  product: 'products',
  window: 'windows',
  autoupgrade: 'autoUpgrades',
  rollout: 'rolloutIds',
} as const;

export class BackupService {
  private readonly store: Store;

  constructor(
    private readonly rolloutRepository: RolloutRepository,
    private readonly authorizer: Authorizer,
    private readonly presets: ReadonlyMap<string, ProductSpec>,
  ) {
    this.store = rolloutRepository.store;
  }

  create(): Promise<AsyncIterable<string>> {
    return this.authorizer.runAudited('administer', { action: 'backup.make' }, async () =>
      this.store.backups.create(),
    );
  }

  /** Resources that are missing from the backup are deleted if `replace` is set. Otherwise the restore fails. */
  async restore(file: AsyncIterable<Buffer>, replace: boolean): Promise<RestoreResult> {
    const auditAction = { action: 'backup.restore' };
    await this.authorizer.requirePermission('administer', auditAction);
    const restored = await this.store.backups.restore(file, async (backup, madeAt) => {
      const [freeze, unfinished] = await Promise.all([
        freezeAll(backup, madeAt),
        resetRestoredRollouts(backup),
      ]);
      if (!replace) await this.assertNoResourceLoss(backup);
      await this.reapplyAccessChanges(backup, madeAt);
      const disabled = await this.disableUnconfirmedAccess(backup);
      const [clusters = 0, products = 0, rollouts = 0] = await Promise.all(
        [backup.clusters, backup.products, backup.rolloutIds].map((collection) => collection.count()),
      );
      await this.assertNoUpgradeRunning();
      return { madeAt, freeze, clusters, products, rollouts, unfinished, ...disabled };
    });
    const { madeAt, disabledTokens, disabledChatLinks } = restored;
    const detail = `the backup of ${madeAt}; disabled tokens: ${disabledTokens.length}, chat links: ${disabledChatLinks.length}`;
    await this.authorizer.recordChange({ ...auditAction, detail });
    // The backup contains each Product with its preset as it was expanded at that time.
    const staleProducts: string[] = [];
    await refreshPresets(this.store, this.presets, (name) => staleProducts.push(name));
    return { ...restored, staleProducts };
  }

  private async assertNoResourceLoss(backup: ResourceCollections): Promise<void> {
    const lost: string[] = [];
    for (const [kind, collection] of Object.entries(PROTECTED_COLLECTIONS)) {
      const [existing, backedUp] = await Promise.all([
        this.store[collection].getAll(),
        backup[collection].getAll(),
      ]);
      for (const name of existing.values.keys()) if (!backedUp.values.has(name)) lost.push(`${kind}/${name}`);
    }
    if (lost.length === 0) return;
    throw new UserError(
      'conflict',
      `The backup is missing ${formatList(lost, MAX_LISTED_NAMES)}, which this hub has. Nothing was changed. To restore it and lose them, add --replace.`,
    );
  }

  private async assertNoUpgradeRunning(): Promise<void> {
    for (const state of await this.rolloutRepository.listActive()) {
      if (!(await state.read((scheduler) => scheduler.phases.count('Upgrading') > 0))) continue;
      const { name } = state.storedRollout.resource.metadata;
      throw new UserError(
        'conflict',
        `The rollout ${name} is upgrading clusters, so nothing was changed. Run "fleetstep rollout pause ${name}", and restore once its hops have ended.`,
      );
    }
  }

  /** Keeps the caller's token, and repeats the revocations that were audited after `madeAt`. */
  private async reapplyAccessChanges(backup: ResourceCollections, madeAt: string): Promise<void> {
    for await (const { entry } of this.store.audit.read()) {
      const { at, action, outcome, target = '' } = entry;
      if (at < madeAt) break;
      if (outcome !== 'done') continue;
      const [service, id = ''] = target.split(':');
      if (action === 'token.revoke') await backup.tokens.delete(target);
      if (action === 'chat.unlink') await backup.chatLinks.delete(buildLinkKey(service as ChatService, id));
      if (action === 'notification.remove') await backup.endpoints.delete(target);
    }
    const { name, via } = this.authorizer.caller;
    const callerToken = via === 'token' && (await this.store.tokens.get(name));
    if (callerToken) await backup.tokens.put(name, callerToken);
  }

  /** Disables each token and chat link that this hub does not also have: it may have been revoked since. */
  private async disableUnconfirmedAccess(
    backup: ResourceCollections,
  ): Promise<Pick<RestoreResult, 'disabledTokens' | 'disabledChatLinks'>> {
    const [tokens, chatLinks] = await Promise.all([
      this.store.tokens.getAll(),
      this.store.chatLinks.getAll(),
    ]);
    const disabledTokens: string[] = [];
    const disabledChatLinks: string[] = [];
    for (const [name, token] of (await backup.tokens.getAll()).values) {
      const current = tokens.values.get(name);
      const isConfirmed = current?.hash === token.hash && !current.view.disabled;
      await backup.tokens.put(
        name,
        isConfirmed ? current : { ...token, view: { ...token.view, disabled: true } },
      );
      if (!isConfirmed) disabledTokens.push(name);
    }
    for (const [key, { disabled: _disabled, ...link }] of (await backup.chatLinks.getAll()).values) {
      const isConfirmed = isDeepStrictEqual(chatLinks.values.get(key), link);
      await backup.chatLinks.put(key, isConfirmed ? link : { ...link, disabled: true });
      if (!isConfirmed) disabledChatLinks.push(`${link.service}:${link.id}`);
    }
    return { disabledTokens, disabledChatLinks };
  }
}

/** Returns the freeze's name. It overwrites no Window of the backup, except an earlier restore's freeze. */
async function freezeAll({ windows }: ResourceCollections, madeAt: string): Promise<string> {
  for (let serial = 1; ; serial++) {
    const name = serial === 1 ? FREEZE_NAME : `${FREEZE_NAME}-${serial}`;
    const other = await windows.get(name);
    if (other && !other.spec.reason?.startsWith('restored from')) continue;
    await windows.put(name, buildFreezeWindow(name, undefined, `restored from the backup of ${madeAt}`));
    return name;
  }
}
