import { getContainers, formatImage, parseImage } from '../image.js';
import { stringifyJson } from '../json.js';
import { getGroupKind, isRecord, type KubeObject, getRecordsAt, getValueAt } from '../object.js';
import { isCaBundle } from './ca-bundle.js';
import { hasDroppedRollingUpdate, resetDependentFields } from './dependent-fields.js';
import { mapSides, getRootLocation, type ConflictHandler, type MergeInputs } from './field-path.js';
import { mergeValue } from './values.js';
import { LAST_APPLIED, parseLastApplied, toWritable } from './writable.js';
import { isSameJson } from './deep-equal.js';

export interface MergeOptions {
  /** Resolves the conflict at `path`. If it returns undefined, the conflict is reported and the live value is kept. */
  prefer?: (path: string, sides: MergeInputs) => 'release' | 'local' | undefined;
  /** Wherever `next` differs from `base` it wins, even over a local image repository. */
  force?: boolean;
  /** A multi-line text is merged as one value. */
  atomicText?: boolean;
  /** Called for each change to a live value, with the new value in `sides.next`. False keeps the live value. */
  confirm?: (path: string, sides: MergeInputs) => boolean;
  /** Command-line flags that keep their live values. */
  keep?: string[];
  /** Paths that a controller sets, such as `spec.replicas` under an autoscaler. */
  foreign?: string[];
  /** Containers that take the next release's tag, whatever tag they have. */
  versioned?: string[];
  /** A custom resource's schema, for its defaults and the keys of its lists. */
  schema?: unknown;
}

export interface Conflict extends MergeInputs {
  path: string;
}

export interface MergeResult {
  /** In writable form. May share references with the inputs. */
  object: KubeObject;
  /** False if writing `object` would change nothing. */
  changed: boolean;
  /** True if `object` drops a server default that the release's changes invalidate. Applying `next` would not. */
  resetsDefaults?: boolean;
  conflicts: Conflict[];
}

/** Three-way merge: applies the changes from `base` to `next` to `live`, and no others. */
export function mergeObject(
  inputs: { base?: KubeObject; next: KubeObject; live: KubeObject },
  options: MergeOptions = {},
): MergeResult {
  const live = toWritable(inputs.live);
  let next = toWritable(inputs.next);
  const { apiVersion, kind, metadata } = live;
  const blank = { apiVersion, kind, metadata: { name: metadata.name } };
  let base = inputs.base ? toWritable(inputs.base) : blank;
  if (getGroupKind(live) === 'Secret') [base, next] = preserveLiveSecretData({ base, next, live });

  const conflicts: Conflict[] = [];
  const resolveConflict: ConflictHandler = (path, sides) => {
    const winner = options.force ? 'release' : options.prefer?.(path, sides);
    if (!winner) conflicts.push({ path, ...sides });
    return winner === 'release' ? sides.next : sides.live;
  };
  const foreign = [
    ...(options.foreign ?? []),
    ...(next.aggregationRule && live.aggregationRule ? ['rules'] : []),
  ];
  const { keep = [], force, atomicText } = options;
  const confirm: ConflictHandler | undefined =
    options.confirm && ((path, sides) => (options.confirm?.(path, sides) ? sides.next : sides.live));
  const rules = { keep, foreign, force, atomicText, resolveConflict, confirm };
  const retagged = withVersionTags(live, next, options.versioned ?? []);
  const merged = mergeValue(
    { base, next, live: retagged },
    getRootLocation(kind, options.schema),
    rules,
  ) as KubeObject;
  const object = isSameJson(merged, live) ? live : resetDependentFields(merged, { base, next, live });
  if (isSameJson(object, live)) return { object: live, changed: false, conflicts };
  return {
    object: withLastApplied(withSiblingCa(object), base, next),
    changed: true,
    resetsDefaults: object !== merged || hasDroppedRollingUpdate(live, object),
    conflicts,
  };
}

/** The installed patch need not be the base release's, so a tag that is the version is never a local change. */
function withVersionTags(live: KubeObject, next: KubeObject, versioned: string[]): KubeObject {
  if (versioned.length === 0) return live;
  const images = new Map(getContainers(next).map(({ name, image = '' }) => [name, parseImage(image)]));
  const copy = structuredClone(live);
  for (const container of getContainers(copy)) {
    const [desired, actual] = [images.get(container.name), parseImage(container.image ?? '')];
    if (!desired || desired.tag === actual.tag || !versioned.includes(container.name)) continue;
    container.image = formatImage({ ...desired, repository: actual.repository });
  }
  return copy;
}

/** A release changes only the Secret keys that still have the base value, and never empties one. */
function preserveLiveSecretData(sides: MergeInputs<KubeObject>): [base: KubeObject, next: KubeObject] {
  const { base, next, live } = mapSides(sides, ({ data }) => (isRecord(data) ? data : {}));
  const changed = Object.entries(next).filter(
    ([key, value]) => value && (getValueAt(live, key) || '') === (getValueAt(base, key) || ''),
  );
  return [
    { ...sides.base, data: live },
    { ...sides.next, data: { ...live, ...Object.fromEntries(changed) } },
  ];
}

/** A webhook entry that a release adds trusts the CA of the entries that call the same server. */
function withSiblingCa(object: KubeObject): KubeObject {
  const webhooks = getRecordsAt(object, 'webhooks');
  const getServer = (webhook: unknown): string => {
    const { url, service } = (getValueAt(webhook, 'clientConfig') ?? {}) as {
      url?: string;
      service?: unknown;
    };
    return url?.split('/')[2] ?? `${getValueAt(service, 'namespace')}/${getValueAt(service, 'name')}`;
  };
  const getCaBundle = (webhook: unknown): unknown => {
    const bundle = getValueAt(webhook, 'clientConfig', 'caBundle');
    return isCaBundle(bundle) ? bundle : undefined;
  };
  if (webhooks.every(getCaBundle)) return object;
  const bundles = new Map(
    webhooks.filter(getCaBundle).map((webhook) => [getServer(webhook), getCaBundle(webhook)]),
  );
  return {
    ...object,
    webhooks: webhooks.map((webhook) => {
      const caBundle = getCaBundle(webhook) ? undefined : bundles.get(getServer(webhook));
      return caBundle
        ? { ...webhook, clientConfig: { ...(webhook.clientConfig as object), caBundle } }
        : webhook;
    }),
  };
}

/** Also merges the changes into the last-applied annotation, or a later `kubectl apply` would prune wrongly. */
function withLastApplied(object: KubeObject, base: KubeObject, next: KubeObject): KubeObject {
  const live = parseLastApplied(object);
  if (!live || object.kind === 'Secret' || next.metadata.annotations?.[LAST_APPLIED]) return object;
  const resolveConflict: ConflictHandler = (_path, sides) => sides.next;
  const record = mergeValue({ base, next, live }, getRootLocation(object.kind), {
    keep: [],
    foreign: [],
    resolveConflict,
  });
  const annotations = { ...object.metadata.annotations, [LAST_APPLIED]: `${stringifyJson(record)}\n` };
  return { ...object, metadata: { ...object.metadata, annotations } };
}
