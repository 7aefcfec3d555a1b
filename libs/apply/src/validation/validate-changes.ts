import { ignoreStatus, type KubeReader } from '#kube';
import { groupBy, formatList, type Refusal } from '#model';
import { type Crd, getDisplayName, getGroupKind, getObjectKey, type KubeObject } from '#objects';
import type { UpgradeChangeSet } from '../change-set.js';
import { checkCrd, listCrdPermissions, UNREADABLE_MESSAGE } from '../crd/preflight.js';
import { isBuiltIn, getDefinedKind } from '../kinds.js';
import { findDeniedAccesses, refuseDenied } from './access.js';
import { collectRefusals, FORBIDDEN_REMEDY, type Validation } from './collect.js';
import { checkWrites } from './dry-run.js';
import { createAdmissionScopes } from './pod-admission.js';
import { createSharedObjectValidations } from './shared-objects.js';
import { checkSharedRbac } from './shared-rbac.js';
import { checkUnservedVersions, type CrdStep } from './unserved-versions.js';

export { FORBIDDEN_REMEDY };

/** One CRD's targets along the upgrade path. */
interface CrdPath {
  live?: KubeObject;
  targets: KubeObject[];
  steps: CrdStep[];
}

export interface ValidationOptions {
  /** How the user changes an object of the release. */
  customization?: string;
  /** Run concurrently with the object checks. */
  extraValidations?: Validation[];
}

/** Validates consecutive `changes` on the server, even if `prepareHop` refused them. Every check runs. */
export async function validateChanges(
  reader: KubeReader,
  changes: UpgradeChangeSet[],
  { customization = "one of the Product's `patches`", extraValidations = [] }: ValidationOptions = {},
): Promise<Refusal[]> {
  const crds = groupCrds(changes);
  const accessReview = findDeniedAccesses(
    reader,
    changes,
    crds.flatMap(({ live, targets }) => listCrdPermissions(live, targets)),
  );
  // The first validation reports the review's own error.
  const denied = accessReview.catch(() => []);
  const hasDeniedAccess = async (): Promise<boolean> => (await denied).length > 0;

  const redefined = new Set(crds.flatMap(({ targets }) => targets.map(getDefinedKind)));
  // Later hops inherit the placeholder, and treat it as a live value.
  const unfilledKeys = new Set(
    changes.flatMap(({ edits, validation }) =>
      edits
        .map(({ after }) => after)
        .filter(validation.hasUnfilledPlaceholder)
        .map(getObjectKey),
    ),
  );
  const writes = createAdmissionScopes(changes).flatMap((scope) =>
    scope.change.edits
      // The server would validate these against a schema that is about to change.
      .filter(({ after }) => isBuiltIn(after) || !redefined.has(getGroupKind(after)))
      .filter(({ after }) => !unfilledKeys.has(getObjectKey(after)))
      .map((edit) => ({ edit, scope })),
  );

  const checkCrdPath = async ({ live, targets, steps }: CrdPath): Promise<Refusal[]> => {
    const refusals = await collectRefusals(
      [
        () =>
          checkCrd(
            reader,
            live,
            targets,
            steps.map(({ release }) => release),
          ),
        async () => (live ? checkUnservedVersions(reader, live as Crd, steps) : []),
      ],
      steps[0]?.context.isAccepted,
    );
    // Several checks list the objects, and one refusal says that they cannot be read.
    const isListDenied = (await denied).some(
      ({ verb, resource, group }) => verb === 'list' && `${resource}.${group}` === live?.metadata.name,
    );
    const unreadable = refusals.filter(({ message }) => message.includes(UNREADABLE_MESSAGE));
    return refusals.filter((refusal) => !unreadable.slice(isListDenied ? 0 : 1).includes(refusal));
  };

  return collectRefusals(
    [
      async () => refuseDenied(await accessReview),
      ...createDependencyValidations(reader, changes),
      ...crds.map((crd) => () => checkCrdPath(crd)),
      () => checkSharedRbac(reader, changes),
      ...extraValidations,
      ...groupBy(writes, ({ edit }) => getObjectKey(edit.after)).map(
        (group) => () => checkWrites(reader, group, { customization, hasDeniedAccess }),
      ),
      ...changes.flatMap((change) => createSharedObjectValidations(reader, change)),
    ],
    changes[0]?.validation.isAccepted,
  );
}

function groupCrds(changes: UpgradeChangeSet[]): CrdPath[] {
  const edits = changes.flatMap(({ crds, version, validation }) =>
    crds.map(({ live, target }) => ({ live, target: target as Crd, release: version, context: validation })),
  );
  return groupBy(edits, ({ target }) => getObjectKey(target)).map((steps) => ({
    live: steps[0].live,
    targets: steps.map(({ target }) => target),
    steps,
  }));
}

function createDependencyValidations(reader: KubeReader, changes: UpgradeChangeSet[]): Validation[] {
  const needs = changes
    .flatMap(({ needs: list, version }) => list.map((need) => ({ ...need, version })))
    // A name with a placeholder in it is reported as `missing-variable`.
    .filter(({ object }) => !getDisplayName(object).includes('{'));
  return groupBy(needs, ({ object }) => getObjectKey(object)).map((group) => async () => {
    const [{ object, version }] = group;
    // On HTTP 403, assume that the object exists.
    const exists = await reader
      .get(object, { metadataOnly: true })
      .then(Boolean, (error: unknown) => ignoreStatus(403)(error) ?? true);
    if (exists) return [];
    const users = formatList([...new Set(group.map(({ by }) => by))]);
    const message = `${getDisplayName(object)} is needed from ${version} on by ${users}, and neither the release nor the cluster has it. Create it as the release's upgrade notes describe, then plan again.`;
    return [{ code: 'missing-dependency', message }];
  });
}
