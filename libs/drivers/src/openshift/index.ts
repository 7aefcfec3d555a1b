import { FORBIDDEN_REMEDY } from '#apply';
import type { KubeReader } from '#kube';
import type { Refusal } from '#model';
import type { Driver } from '../driver.js';
import type { OpenShiftChange, OpenShiftCheckpoint, OpenShiftState } from './change.js';
import { executeOpenShiftChange } from './execute.js';
import { getChannel, CONFIG_GROUP } from './cluster-version.js';
import { observeOpenShift, probeOpenShift, requireSnapshot } from './observe.js';
import { POOL_GROUP } from './pools.js';
import { IRREVERSIBLE, prepareOpenShiftHop } from './prepare.js';

export { changeOperator, listOperators } from './operator-settings.js';

/** Requests each update from OpenShift's cluster version operator, and never forces one. */
export function createOpenShiftDriver(): Driver {
  const driver: Driver<OpenShiftState, OpenShiftChange | null> = {
    observe: observeOpenShift,
    async read({ reader }) {
      const live = await requireSnapshot(reader);
      return { ...live, channel: getChannel(live.clusterVersion), isLive: true };
    },
    prepare: (driverContext, hop, state, checkpoint) =>
      prepareOpenShiftHop(driverContext, hop, state, checkpoint as OpenShiftCheckpoint | undefined),
    check: ({ reader }) => checkPermissions(reader),
    execute: async ({ reader }, change, attempt) =>
      change
        ? executeOpenShiftChange({ ...attempt, reader }, change)
        : { state: 'failed', reason: IRREVERSIBLE },
    probe: probeOpenShift,
  };
  return driver;
}

async function checkPermissions(reader: KubeReader): Promise<Refusal[]> {
  const denied = await reader.findDeniedAccess([
    ...['list', 'watch', 'update'].map((verb) => ({
      verb,
      group: CONFIG_GROUP,
      resource: 'clusterversions',
    })),
    { verb: 'watch', group: CONFIG_GROUP, resource: 'clusteroperators' },
    { verb: 'watch', group: POOL_GROUP, resource: 'machineconfigpools' },
  ]);
  const missingPermissions = denied.map(({ verb, resource }) => `${verb} ${resource}`).join(', ');
  return missingPermissions
    ? [
        {
          code: 'forbidden',
          message: `The cluster's credential may not ${missingPermissions}. ${FORBIDDEN_REMEDY}`,
        },
      ]
    : [];
}
