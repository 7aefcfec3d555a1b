import type { Driver } from '../driver.js';
import { executeNodeChange } from './execute.js';
import type { NodesChange } from './change.js';
import { validateNodeChanges } from './check.js';
import { observeNodes, probeNodes } from './observe.js';
import { IRREVERSIBLE, prepareNodeHop } from './prepare.js';
import { readState, type NodesState } from './state.js';

/** Runs system-upgrade-controller Plans without a controller in the cluster. The rollback of a change is null. */
export function createNodesDriver(): Driver {
  const driver: Driver<NodesState, NodesChange | null> = {
    observe: observeNodes,
    read: readState,
    prepare: prepareNodeHop,
    check: ({ reader }, changes) =>
      validateNodeChanges(
        reader,
        changes.filter((change) => change !== null),
      ),
    execute: async ({ reader }, change, attempt) =>
      change ? executeNodeChange(reader, change, attempt) : { state: 'failed', reason: IRREVERSIBLE },
    probe: probeNodes,
  };
  return driver;
}
