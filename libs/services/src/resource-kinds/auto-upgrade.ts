import { checkAutoUpgradeCoverage, ValidationError, type AutoUpgrade, type AutoUpgradeView } from '#model';
import type { Store, StoredAutoUpgrade } from '#store';
import { isChannel, getListingSubjects } from '#versions';
import type { ResourceKindHandler } from '../resources.js';
import { getFleetLabels } from './fleet-labels.js';
import { requireProduct } from './product.js';

export function createAutoUpgradeHandler(
  store: Store,
): ResourceKindHandler<AutoUpgrade, StoredAutoUpgrade, AutoUpgradeView> {
  const { autoUpgrades } = store;
  const statuses = store.records.autoUpgradeStatuses;

  async function loadView({ resource, createdBy }: StoredAutoUpgrade): Promise<AutoUpgradeView> {
    const status = await statuses.get(resource.metadata.name);
    return { ...resource, status: { rollouts: [], ...status, author: createdBy } };
  }

  return {
    name: 'AutoUpgrade',
    plural: 'auto-upgrades',

    admit: (resource, _previous, { name, user, rule }) => ({ resource, createdBy: name, user, rule }),
    load: (name) => autoUpgrades.get(name),

    async checkSelectors(resource, caller) {
      return checkAutoUpgradeCoverage(resource, (await getFleetLabels(store, caller)).labels);
    },

    async save(stored) {
      // With a misspelled product name, it would wait forever without an error.
      const { follow, rollout } = stored.resource.spec;
      const product = await requireProduct(store, rollout.product);
      if (isChannel(follow) && !getListingSubjects(product).versions) {
        const message = `must be patch or minor: ${product.name} has no channels, which come from a Product's versions`;
        throw new ValidationError([{ path: ['spec', 'follow'], message }]);
      }
      await autoUpgrades.put(stored.resource.metadata.name, stored);
    },

    async remove(name) {
      const removed = await autoUpgrades.delete(name);
      await statuses.delete(name);
      return removed;
    },

    async getView(name) {
      const stored = await autoUpgrades.get(name);
      return stored && loadView(stored);
    },

    async getPage(limit, after) {
      const page = await autoUpgrades.getPage(limit, after);
      return { ...page, items: await Promise.all(page.items.map(loadView)) };
    },
  };
}
