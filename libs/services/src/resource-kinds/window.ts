import {
  checkWindowCoverage,
  getEmptyWindowError,
  createSpecError,
  type Window,
  type WindowView,
} from '#model';
import { validateWindow, toWindowView } from '#scheduler';
import type { Store } from '#store';
import type { ResourceKindHandler } from '../resources.js';
import { getFleetLabels } from './fleet-labels.js';

export function createWindowHandler(store: Store): ResourceKindHandler<Window, Window, WindowView> {
  const { windows } = store;
  return {
    name: 'Window',
    plural: 'windows',

    admit(window) {
      validateWindow(window);
      return window;
    },

    async checkSelectors(window, caller) {
      if (!window.spec.clusterSelector) return [];
      const { labels, clusterCount } = await getFleetLabels(store, caller);
      // On a new hub, Windows are applied before the clusters that they protect.
      const error = clusterCount > 0 && getEmptyWindowError(window, labels);
      if (error) throw createSpecError('clusterSelector', error);
      return checkWindowCoverage(window, labels);
    },

    load: (name) => windows.get(name),
    save: (window) => windows.put(window.metadata.name, window),
    remove: (name) => windows.delete(name),

    async getView(name) {
      const window = await windows.get(name);
      return window && toWindowView(window, Date.now());
    },

    async getPage(limit, after) {
      const page = await windows.getPage(limit, after);
      return { ...page, items: page.items.map((window) => toWindowView(window, Date.now())) };
    },
  };
}
