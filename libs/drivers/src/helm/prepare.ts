import {
  indexByKey,
  type ManifestCheckpoint as ObjectsMemo,
  type ManifestState as ObjectsState,
  packTransitions,
  prepareHop as prepareObjects,
  type RollbackChangeSet,
  unpackTransitions,
  type UpgradeChangeSet,
} from '#apply';
import { formatList, type Refusal, type ConflictResolution } from '#model';
import {
  getDisplayName,
  isCrd,
  isWorkload,
  getObjectKey,
  type KubeObject,
  type ObjectTemplate,
} from '#objects';
import type { Hop, PreparedHop, DriverContext } from '../driver.js';
import { isOwnedByRelease, hasKeepPolicy, RELEASE_NAME, type ReleaseName } from './manifest.js';
import type { HelmCheckpoint, HelmState, RenderedChart } from './read.js';
import { toObjectTemplates } from './render.js';
import type { HelmValues } from './release-storage.js';
import { findImagePins } from './values.js';

interface HelmChangeBase extends Pick<HelmCheckpoint, 'base' | 'last'> {
  release: ReleaseName;
}

export interface HelmUpgradeChange extends HelmChangeBase {
  direction: 'upgrade';
  version: string;
  values: HelmValues;
  isDeployed: boolean;
  /** The release's manifest, as it was rendered for the plan. */
  managed: KubeObject[];
  /** The change to each object. Helm applies the edits; fleetstep writes CRDs and deletes objects. */
  objects: UpgradeChangeSet;
}

export interface HelmRollbackChange extends HelmChangeBase {
  direction: 'rollback';
  objects: RollbackChangeSet;
}

export type HelmChange = HelmUpgradeChange | HelmRollbackChange;

/** Predicts Helm's changes with the same merge as for manifests. */
export function prepareHelmHop(
  driverContext: DriverContext,
  hop: Hop,
  state: HelmState,
  checkpoint?: HelmCheckpoint,
): PreparedHop<HelmState, HelmChange> {
  const { release, base, last, values } = state;
  const target = state.targets.get(hop.to);
  if (!target) throw new Error(`${hop.to} was not read.`);
  const before = state.objects.releases.get(state.currentKey) ?? [];
  const next = indexByKey(target.managed);
  const missing = target.isDeployed
    ? []
    : before.filter(({ object }) => !state.objects.live.has(getObjectKey(object)));

  const prepared = prepareObjects(
    buildApplyContext(driverContext, target, checkpoint !== undefined),
    // With `from` equal to `to`, a CRD gets the chart's versions, however outdated Helm has left it.
    { from: hop.from && hop.to, base: state.currentKey, to: hop.to },
    buildApplyState(driverContext, state, target, new Set(missing)),
    checkpoint?.objects,
  );
  const forward = prepared.change as UpgradeChangeSet;
  const start = { release, base, last };
  const { managed, isDeployed } = target;
  const recreated = missing.map(({ object }) => object).filter((object) => next.has(getObjectKey(object)));
  return {
    needsFinalize: prepared.needsFinalize,
    diff: prepared.diff,
    removals: prepared.removals,
    warnings: prepared.warnings,
    workloads: forward.edits.map(({ live, after }) => live ?? after).filter(isWorkload),
    change: {
      ...start,
      direction: 'upgrade',
      version: hop.to,
      values,
      isDeployed,
      managed,
      objects: forward,
    },
    get rollback(): HelmRollbackChange {
      return {
        ...start,
        direction: 'rollback',
        objects: withoutKeptDeletions(prepared.rollback as RollbackChangeSet),
      };
    },
    checkpoint: { base, last, objects: prepared.checkpoint as ObjectsMemo } satisfies HelmCheckpoint,
    after: { ...state, currentKey: hop.to, objects: { ...prepared.after, releases: state.objects.releases } },
    refusals: [
      ...checkPatches(driverContext),
      ...prepared.refusals,
      ...(isDeployed ? [] : checkOwnership(state, target, before, prepared.refusals)),
    ],
    notes: [
      ...prepared.notes,
      ...findImagePins(values).map(
        (path) => `The values set ${path}, so that image does not follow the chart.`,
      ),
      ...(recreated.length > 0
        ? [
            `Helm re-creates the objects that are missing from the cluster: ${formatList(recreated.map(getDisplayName))}.`,
          ]
        : []),
    ],
  };
}

function withoutKeptDeletions(rollback: RollbackChangeSet): RollbackChangeSet {
  const transitions = unpackTransitions(rollback.transitions).filter(
    ({ before, after }) => before || !(after && hasKeepPolicy(after)),
  );
  return { ...rollback, transitions: packTransitions(transitions) };
}

function buildApplyContext(
  driverContext: DriverContext,
  { standaloneCrds, managed }: RenderedChart,
  isInProgress: boolean,
): DriverContext {
  // A differing value is not necessarily a local change: a CRD outside the manifest may be from any earlier release,
  // and a hop in progress has written the other CRDs from its own rendering.
  const ambiguousCrds = [
    ...standaloneCrds,
    ...(isInProgress && !driverContext.options.prefer ? managed.filter(isCrd) : []),
  ];
  const resolve = ambiguousCrds.map((crd): ConflictResolution => ({
    object: getDisplayName(crd),
    prefer: 'release',
  }));
  return {
    ...driverContext,
    cluster: { ...driverContext.cluster, mirrors: {} },
    // The entries for those CRDs are not the user's, so a plan does not record them.
    onConflictResolved: (conflict) => {
      if (!resolve.some(({ object }) => object === conflict.object))
        driverContext.onConflictResolved?.(conflict);
    },
    part: {
      ...driverContext.part,
      version: undefined,
      removalsOnly: false,
      resolve: [...(driverContext.part.resolve ?? []), ...resolve],
    },
  };
}

function buildApplyState(
  { part }: DriverContext,
  { objects, currentKey }: HelmState,
  target: RenderedChart,
  missing: Set<ObjectTemplate>,
): ObjectsState {
  const { version } = target.chart;
  const before = (objects.releases.get(currentKey) ?? []).filter((template) => !missing.has(template));
  // An object of a sibling part is not pruned, which implements `helm.sh/resource-policy: keep`.
  const kept = before.filter(
    ({ object }) => !isCrd(object) && hasKeepPolicy(objects.live.get(getObjectKey(object)) ?? object),
  );
  const { earlier = [], later = [] } = objects.siblings.get(version) ?? {};
  const siblings = {
    earlier: [...earlier, ...toObjectTemplates(part, target.hooks)],
    later: [...later, ...kept],
  };
  return {
    ...objects,
    releases: new Map([...objects.releases, [currentKey, before]]),
    siblings: new Map([...objects.siblings, [version, siblings]]),
  };
}

function checkPatches({ part }: DriverContext): Refusal[] {
  if (!part.patches?.length) return [];
  const message = `The part ${part.name} is a Helm chart, to which \`patches\` do not apply. Make the change in \`helm.values\`.`;
  return [{ code: 'invalid-object', message }];
}

/** Helm would refuse these too, but only once the CRDs have been written. */
function checkOwnership(
  { release, objects }: HelmState,
  target: RenderedChart,
  before: ObjectTemplate[],
  refusals: Refusal[],
): Refusal[] {
  const isOwnerRefused = refusals.some(({ code }) => code === 'managed-elsewhere');
  const known = indexByKey(before.map(({ object }) => object));
  const unowned = target.managed.filter((object) => {
    const live = objects.live.get(getObjectKey(object));
    if (isOwnerRefused && live?.metadata.annotations?.[RELEASE_NAME]) return false;
    return live && !isCrd(object) && !known.has(getObjectKey(object)) && !isOwnedByRelease(release, live);
  });
  if (unowned.length === 0) return [];
  const { name, namespace } = release;
  const message = `${formatList(unowned.map(getDisplayName))}: in ${target.chart.version}, and in the cluster already, but not owned by the Helm release ${name}. Disable that part of the chart in \`helm.values\`, or let the release adopt it with the label app.kubernetes.io/managed-by=Helm and the annotations meta.helm.sh/release-name=${name} and meta.helm.sh/release-namespace=${namespace}.`;
  return [{ code: 'conflict', message }];
}
