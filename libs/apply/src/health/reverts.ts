import {
  getContainers,
  diffObjects,
  type FieldPath,
  getFieldManagers,
  isCrd,
  isInventory,
  type KubeObject,
  type ManagedFieldsEntry,
  parseImage,
  getPodSpec,
  getValueAt,
} from '#objects';
import { compareMinors, compareVersions, isVersion } from '#versions';
import { isJob, isSecret } from '../kinds.js';

/** A field that contains an object's version. */
export interface VersionField {
  /** Unique within the object, such as `the image of container api`. */
  label: string;
  path: FieldPath;
  /** Of an image, its tag or else its digest: admission webhooks rewrite registries. */
  value: string;
  digest?: string;
  container?: string;
  annotation?: string;
}

/** One object's planned change. */
export interface PlannedWrite {
  /** Absent for an object that is created. */
  before?: KubeObject;
  after: KubeObject;
}

/** The managers of a hop's own writes. A field that an admission webhook mutates stays with the request's manager. */
const OWN_MANAGERS = ['fleetstep', 'helm'];

export function getVersionFields(object: KubeObject): VersionField[] {
  const template = object.kind === 'Pod' ? [] : ['spec', 'template'];
  const podSpecPath = [...(object.kind === 'CronJob' ? ['spec', 'jobTemplate'] : []), ...template, 'spec'];
  const initContainers = (getPodSpec(object)?.initContainers ?? []) as unknown[];
  const images = getContainers(object).map((container): VersionField => {
    const { name, image = '' } = container;
    const { tag, digest } = parseImage(image);
    const list = initContainers.includes(container) ? 'initContainers' : 'containers';
    const path = [...podSpecPath, list, { name }, 'image'];
    const label = `the image of container ${name}`;
    return { label, path, value: tag ?? digest ?? 'latest', digest, container: name };
  });
  const annotations = Object.entries(object.metadata.annotations ?? {}).map(([annotation, value]) => ({
    label: `the annotation ${annotation}`,
    path: ['metadata', 'annotations', annotation],
    value,
    annotation,
  }));
  const path = isInventory(object) ? ['version'] : ['spec', 'version'];
  const declared = { label: path.join('.'), path, value: String(getValueAt(object, ...path)) };
  return [...images, ...[...annotations, declared].filter(({ value }) => isVersion(value))];
}

export function findVersionField(object: KubeObject, { label }: VersionField): VersionField | undefined {
  return getVersionFields(object).find((field) => field.label === label);
}

export function hasSameVersion(expected: VersionField, actual: VersionField | undefined): boolean {
  if (expected.digest !== undefined && expected.digest === actual?.digest) return true;
  return expected.value === actual?.value;
}

/** The version fields of `after` that the write changes, or that equal `version`. */
export function getWrittenVersionFields({ before, after }: PlannedWrite, version?: string): VersionField[] {
  return getVersionFields(after).filter((field) => {
    const isComparable = version !== undefined && isVersion(version) && isVersion(field.value);
    if (isComparable && compareVersions(field.value, version) === 0) return true;
    // Other annotations contain the versions of tools, such as a CRD's generator.
    if (field.annotation && !(isComparable && compareMinors(field.value, version) === 0)) return false;
    return !before || !hasSameVersion(field, findVersionField(before, field));
  });
}

/** Whether a client other than a hop owns the field, and last wrote to the object at or after `sinceMs` (epoch). */
export function hasForeignManager(object: KubeObject, { path }: VersionField, sinceMs = 0): boolean {
  // The server records whole seconds.
  const fromMs = Math.floor(sinceMs / 1000) * 1000;
  return getFieldManagers(object, path).some(
    ({ manager = '', time }) => !OWN_MANAGERS.includes(manager) && (!time || Date.parse(time) >= fromMs),
  );
}

export function describeWriter([entry]: ManagedFieldsEntry[]): string {
  return entry?.manager
    ? `the field manager "${entry.manager}"`
    : 'a client that managedFields does not name';
}

/** Names the field manager that changed `expected` in `live`. Quotes only versions, so it is safe to show. */
export function describeVersionChange(live: KubeObject, expected: VersionField): string {
  const actual = findVersionField(live, expected);
  const writer = describeWriter(getFieldManagers(live, expected.path));
  const state = actual ? `is at ${actual.value}` : 'is missing';
  return `reverted or replaced by ${writer}: ${expected.label} ${state}, expected ${expected.value}`;
}

/** Detects that another client has reverted a hop's write to one object. */
export class RevertDetector {
  private readonly versionFields: VersionField[];
  private readonly changedPaths: string[];

  /** `observed` is the object as first read after the write, including mutations by admission. */
  constructor(
    private readonly write: PlannedWrite,
    readonly observed: KubeObject,
    version?: string,
  ) {
    const { before } = write;
    const isGuarded = !isJob(observed) && !isSecret(observed);
    this.versionFields = (isGuarded ? getWrittenVersionFields(write, version) : []).map((planned) => {
      const actual = findVersionField(observed, planned);
      if (!actual || hasSameVersion(planned, actual)) return planned;
      // Helm's writes are first seen when it exits, and may have been reverted by then.
      const isOld = before !== undefined && hasSameVersion(actual, findVersionField(before, actual));
      return isOld || hasForeignManager(observed, actual) ? planned : actual;
    });
    const isComparable = isGuarded && before && before !== write.after && !isCrd(observed);
    const paths = isComparable ? getChangedPaths(before, observed) : [];
    const templatePaths = paths.filter((path) => /^spec\.(?:template|jobTemplate)\b/.test(path));
    this.changedPaths = templatePaths.length > 0 ? templatePaths : paths;
  }

  get hasVersionFields(): boolean {
    return this.versionFields.length > 0;
  }

  /** False if the hop changed nothing in the object that could be reverted. */
  get isActive(): boolean {
    return this.hasVersionFields || this.changedPaths.length > 0;
  }

  /** A revert changes a version field, or restores every field that the hop changed. Other edits are local changes. */
  findRevert(live: KubeObject): string | undefined {
    const field = this.versionFields.find(
      (candidate) => !hasSameVersion(candidate, findVersionField(live, candidate)),
    );
    if (field) return describeVersionChange(live, field);

    const { before } = this.write;
    const [firstPath] = this.changedPaths;
    if (!before || !firstPath) return undefined;
    const remaining = new Set(getChangedPaths(before, live));
    if (this.changedPaths.some((path) => remaining.has(path))) return undefined;
    const known = this.observed.metadata.managedFields ?? [];
    // An entry also changes when it loses fields, but only a write adds an entry or updates its time.
    const isNewWrite = ({ manager, time }: ManagedFieldsEntry): boolean =>
      !known.some((entry) => entry.manager === manager && entry.time === time);
    const writers = getFieldManagers(live, firstPath.split(/[.[]/, 1)).filter(isNewWrite);
    return `reverted by ${describeWriter(writers)}: ${firstPath} has its previous value`;
  }
}

/** Excludes the fields that autoscalers and CA injectors write. */
function getChangedPaths(from: KubeObject, to: KubeObject): string[] {
  return diffObjects(from, to)
    .map(({ path }) => path)
    .filter((path) => !/^(?:apiVersion|metadata|spec\.replicas)\b|caBundle$/.test(path));
}
