import { formatImage, parseImage } from '../image.js';
import { isRecord, getValueAt } from '../object.js';
import { isCaBundle } from './ca-bundle.js';
import { isAbsent, matchesManifest } from './defaults.js';
import { COMMAND_LINE, hasCommandLine, mergeCommandLine } from './command-line.js';
import { applyRelocations } from './image-references.js';
import { type KeyedList, keyLists, mergeKeyed } from './keyed-lists.js';
import {
  getFieldLocation,
  getItemLocation,
  listSides,
  mapSides,
  type FieldLocation,
  type ConflictHandler,
  type MergeInputs,
} from './field-path.js';
import { hasSameGrants, mergeRules, type PolicyRule } from './rbac.js';
import { mergeImage, mergeSetting, mergeText } from './string-values.js';
import { isSameJson } from './deep-equal.js';

export interface MergeRules {
  /** Flags that keep their live values. */
  keep: string[];
  /** Paths whose live value a controller sets. */
  foreign: string[];
  force?: boolean;
  /** A multi-line text is merged as one value. */
  atomicText?: boolean;
  resolveConflict: ConflictHandler;
  /** Called for each change that would be made to a live value, as `next`. Returns the value to use. */
  confirm?: ConflictHandler;
}

/** Mappings with independent entries: local entries are kept even if the release drops the mapping. */
const OPEN_MAPPINGS = new Set(
  `metadata labels annotations data binaryData nodeSelector resources limits requests securityContext
   capabilities affinity`.split(/\s+/),
);

/** Lists whose locally removed items are not restored, as with a deleted object. */
const OPTIONAL_ITEMS = new Set(['containers', 'initContainers', 'webhooks']);

/** Mutually exclusive fields. */
const HANDLERS = ['exec', 'httpGet', 'tcpSocket', 'grpc', 'sleep'];
const ALTERNATIVES = new Map<string, (field: string) => boolean>([
  ['env', (field) => field === 'valueFrom'],
  ['valueFrom', () => true],
  ['volumes', (field) => field !== 'name'],
  ['clientConfig', (field) => field !== 'caBundle'],
  ...['livenessProbe', 'readinessProbe', 'startupProbe', 'preStop', 'postStart'].map(
    (container) => [container, (field: string) => HANDLERS.includes(field)] as const,
  ),
]);

export function mergeValue(sides: MergeInputs, location: FieldLocation, rules: MergeRules): unknown {
  const { base, next, live } = sides;
  if (isSameJson(base ?? undefined, next ?? undefined) || rules.foreign.includes(location.path)) return live;
  if (location.field === 'caBundle' && isCaBundle(live))
    return live === base && isCaBundle(next) ? next : live;

  const present = listSides(sides).filter((side) => !isAbsent(side));
  if (present.every(Array.isArray)) {
    const lists = mapSides(sides, (side) => (side ?? []) as unknown[]);
    const merged = mergeList(lists, location, rules);
    if (merged) return merged.length > 0 ? merged : selectEmptyValue(sides, location);
  } else if (present.every(isRecord) && isDivisible(sides, location)) {
    const merged = mergeRecord(sides, location, rules);
    return Object.keys(merged).length > 0 ? merged : selectEmptyValue(sides, location);
  }

  if (!isAbsent(live) && matchesManifest(live, next, location)) return live;
  const isUnchanged = matchesManifest(live, base, location);
  if (!isUnchanged && matchesManifest(live, next, location)) return live;
  const value = isUnchanged ? (next ?? undefined) : mergeChangedByBoth(sides, location, rules);
  if (!rules.confirm || isSameJson(live ?? undefined, value)) return value;
  return rules.confirm(location.path, { ...sides, next: value });
}

/** Represents an emptied list or mapping as the empty side does: absent, `[]` or `{}`. */
function selectEmptyValue({ next, live }: MergeInputs, location: FieldLocation): unknown {
  const isBlank = (side: unknown): boolean => Object.keys(side ?? {}).length === 0;
  if (isBlank(live) && (Array.isArray(next) || matchesManifest(live, next, location))) return live;
  return isBlank(next) ? (next ?? undefined) : undefined;
}

function isDivisible(sides: MergeInputs, location: FieldLocation): boolean {
  if (OPEN_MAPPINGS.has(location.field)) return true;
  if (isAbsent(sides.next) || isAbsent(sides.live)) return false;
  const isAlternative = ALTERNATIVES.get(location.field);
  if (!isAlternative) return true;
  const { base, next, live } = mapSides(sides, (side) =>
    Object.keys(side ?? {})
      .filter(isAlternative)
      .join(),
  );
  // `valueFrom` replaces an env variable's `value` atomically, so that the result never has both.
  return live === next || (live === base && !isAbsent(sides.base) && location.field !== 'env');
}

function mergeRecord(
  sides: MergeInputs,
  location: FieldLocation,
  rules: MergeRules,
): Record<string, unknown> {
  const { next, live } = sides;
  const merged = new Map<string, unknown>();
  const isCommand = hasCommandLine(listSides(sides));
  const commandLine = isCommand
    ? mergeCommandLine(selectCommandLines(sides, rules), location.path, rules)
    : {};
  for (const field of Object.keys({ ...(live as object), ...(next as object), ...commandLine })) {
    const value =
      isCommand && COMMAND_LINE.includes(field)
        ? getValueAt(commandLine, field)
        : mergeValue(
            mapSides(sides, (side) => getValueAt(side, field)),
            getFieldLocation(location, field, live),
            rules,
          );
    if (value !== undefined) merged.set(field, value);
  }
  // The server defaults `rollingUpdate`, and rejects it with any other strategy type.
  if (
    /^(?:strategy|updateStrategy)$/.test(location.field) &&
    /^(?:Recreate|OnDelete)$/.test(String(merged.get('type')))
  ) {
    merged.delete('rollingUpdate');
  }
  return Object.fromEntries(merged);
}

/** Unless `force` is set, rewrites the images in the releases' flags to the cluster's repositories. */
function selectCommandLines(containers: MergeInputs, { force }: MergeRules): MergeInputs {
  if (force) return containers;
  return applyRelocations(
    mapSides(containers, (container) =>
      Object.fromEntries(COMMAND_LINE.map((field) => [field, getValueAt(container, field)])),
    ),
  );
}

function mergeList(
  sides: MergeInputs<unknown[]>,
  location: FieldLocation,
  rules: MergeRules,
): unknown[] | undefined {
  if (location.path === 'rules' && /^(?:Cluster)?Role$/.test(location.kind)) {
    const next = mergeRules(sides as MergeInputs<PolicyRule[]>);
    const isSame = !rules.confirm || hasSameGrants(next, sides.live as PolicyRule[]);
    return isSame ? next : rules.confirm?.(location.path, { ...sides, next });
  }
  const keyed = keyLists(listSides(sides), location);
  if (!keyed) return undefined;
  const [base, next, live] = keyed;
  // If no container name matches the release's, they were renamed, and would silently miss its changes.
  const isRenamed =
    location.field === 'containers' && ![...(live?.keys() ?? [])].some((key) => next?.has(key));
  return mergeKeyed({ base, next, live } as MergeInputs<KeyedList>, (item, key) => {
    if (item.base && !item.live && OPTIONAL_ITEMS.has(location.field) && !isRenamed) return undefined;
    return mergeValue(item, getItemLocation(location, key), rules);
  });
}

function mergeChangedByBoth(
  sides: MergeInputs,
  location: FieldLocation,
  { resolveConflict, force, atomicText }: MergeRules,
): unknown {
  const { base, next, live } = sides;
  if (location.field === 'image' && typeof next === 'string' && typeof live === 'string') {
    const merged = mergeImage(
      { base: typeof base === 'string' ? base : '', next, live },
      location.path,
      resolveConflict,
    );
    const { repository } = parseImage(next);
    const isMoved = force && repository !== parseImage(String(base)).repository;
    return isMoved ? formatImage({ ...parseImage(merged), repository }) : merged;
  }
  const relocated = applyRelocations(sides);
  if (!force && matchesManifest(live, relocated.base, location)) return relocated.next ?? undefined;
  const isText = listSides(sides).every((side) => side === undefined || typeof side === 'string');
  if (atomicText && typeof next === 'string' && next.includes('\n'))
    return resolveConflict(location.path, sides) ?? undefined;
  if (location.parent === 'env' && location.field === 'value' && isText) {
    const name = String(getValueAt(location.parentValue, 'name'));
    return mergeSetting(sides as MergeInputs<string | undefined>, name, location.path, resolveConflict);
  }
  if (listSides(sides).every((side) => typeof side === 'string'))
    return mergeText(sides as MergeInputs<string>, location.path, resolveConflict);
  return resolveConflict(location.path, sides) ?? undefined;
}
