import { createAcceptableRefusal, formatList, type Refusal } from '#model';
import { getDisplayName, type KubeObject } from '../object.js';
import {
  hasConversionWebhook,
  type Crd,
  findReadableVersion,
  getStorageVersion,
  getStoredVersions,
  findCrdVersion,
} from './crd.js';
import {
  type SchemaViolation,
  findViolations,
  type SchemaRestriction,
  findSchemaRestriction,
} from './schema-restrictions.js';
import { planCrdMigration } from './migration-plan.js';
import { ANY_SCHEMA, type OpenApiSchema } from './schema.js';

/** Objects are read in the version `readAs`, and validated against a later schema. */
export interface ObjectValidation {
  readAs: string;
  restriction: SchemaRestriction;
  /** Whether the later CRD prunes at all. */
  prunes: boolean;
  /** Index in `targets` of the later CRD. */
  targetIndex: number;
}

interface ViolationSummary extends SchemaViolation {
  /** The first target that causes the violation. */
  targetIndex: number;
  count: number;
  names: string[];
}

const MAX_LISTED_NAMES = 5;
/**
 * Objects may contain any number of undeclared fields. Further dropped fields share one refusal with no `path`, so
 * that accepting the listed ones never accepts them too.
 */
const MAX_VIOLATIONS = 100;

/**
 * The validations that live objects must pass before the CRD is updated to each of `targets` in order. Those that
 * depend on a conversion webhook that is not installed yet are deferred to the check before that hop.
 */
export function planObjectValidations(live: Crd, targets: Crd[]): ObjectValidation[] {
  const isServed = (name: string): boolean => Boolean(findCrdVersion(live, name)?.served);
  const stored = getStoredVersions(live);
  const sources = stored.some(isServed) ? stored.filter(isServed) : [findReadableVersion(live) ?? []].flat();
  const inUse = new Set(stored);
  let neverConverted = !hasConversionWebhook(live);
  let previous = live;

  return targets.flatMap((target, targetIndex) => {
    const storage = getStorageVersion(target);
    const { migrateTo, swap } = planCrdMigration(previous, target);
    inUse.add(storage);
    // A version is pruned by its own schema on read. With a webhook, nothing more can be predicted.
    const pairs = [...inUse]
      .filter(
        (name) =>
          findCrdVersion(target, name) &&
          (!neverConverted || hasConversionWebhook(target) || sources.includes(name)),
      )
      .map((name): [string, string] => [name, name]);

    // Without a webhook, conversion only changes `apiVersion`, and the storage version's schema prunes the object.
    const relabeledTo = hasConversionWebhook(target) ? migrateTo : storage;
    if (neverConverted && relabeledTo && !swap) {
      const isMigrated = (name: string): boolean =>
        name === sources[0] || storage !== getStorageVersion(live) || !findCrdVersion(target, name);
      for (const name of sources.filter(isMigrated))
        if (name !== relabeledTo) pairs.push([name, relabeledTo]);
    } else if (!hasConversionWebhook(target) && !swap && !findCrdVersion(live, storage)) {
      pairs.push([migrateTo ?? getStorageVersion(previous), storage]);
    }
    neverConverted &&= !hasConversionWebhook(target);
    previous = target;

    return pairs
      .filter(([readAs]) => isServed(readAs))
      .flatMap(([readAs, validateAs]) => {
        const before =
          live.spec.preserveUnknownFields && !target.spec.preserveUnknownFields
            ? ANY_SCHEMA
            : getVersionSchema(live, readAs);
        const restriction = findSchemaRestriction(before, getVersionSchema(target, validateAs));
        return restriction
          ? [{ readAs, restriction, prunes: !target.spec.preserveUnknownFields, targetIndex }]
          : [];
      });
  });
}

export function getVersionSchema(crd: Crd, version: string): OpenApiSchema {
  return findCrdVersion(crd, version)?.schema?.openAPIV3Schema ?? ANY_SCHEMA;
}

/** Counts violations in a stream of objects. Retains a few object names per violation, and no objects. */
export class ViolationCollector {
  private readonly summaries = new Map<string, ViolationSummary>();

  /** Call it once for each object and version read. */
  validateObject(
    object: KubeObject,
    validations: ObjectValidation[],
    previousKeys: ReadonlySet<string>,
  ): void {
    const counted = new Set<string>();
    for (const { restriction, prunes, targetIndex } of validations) {
      for (const violation of findViolations(object, restriction)) {
        if (!prunes && !violation.constraint) continue;
        const isOverflow =
          !violation.constraint &&
          this.summaries.size >= MAX_VIOLATIONS &&
          !this.summaries.has(getViolationKey(violation));
        const reported = isOverflow ? { path: '' } : violation;
        const key = getViolationKey(reported);
        const summary = this.summaries.get(key) ?? { ...reported, targetIndex, count: 0, names: [] };
        this.summaries.set(key, summary);
        summary.targetIndex = Math.min(summary.targetIndex, targetIndex);
        if (counted.has(key) || previousKeys.has(key)) continue;
        counted.add(key);
        if (summary.count++ < MAX_LISTED_NAMES) summary.names.push(getDisplayName(object));
      }
    }
  }

  /** The keys of the violations so far. Pass them to `validateObject` to avoid recounting in another version. */
  getKeys(): Set<string> {
    return new Set(this.summaries.keys());
  }

  /** `releases` has the release of each target. A rollback has none, and its data loss cannot be accepted. */
  getRefusals(crd: Crd, releases: string[] = []): Refusal[] {
    return [...this.summaries.values()].map(({ path, constraint, targetIndex, count, names }) => {
      const objects = formatList(names, MAX_LISTED_NAMES, count);
      const [object, release] = [getDisplayName(crd), releases[targetIndex]];
      const schema = `${object}: the schema ${release ? `of ${release}` : 'to restore'}`;
      if (constraint) {
        const message = `${schema} demands ${constraint} ${path ? `at ${path}` : 'of the whole object'}, which is not met by ${objects}. Change those objects first.`;
        return { code: 'invalid-object', message };
      }
      const message = `${schema} lacks ${path || 'more fields than are listed'}, which would be dropped from ${objects}. Move or remove that field first`;
      return release
        ? createAcceptableRefusal(
            { code: 'data-loss', object, ...(path && { path }) },
            `${message}, or keep it in the CRD with a patch.`,
          )
        : { code: 'data-loss', message: `${message}.` };
    });
  }
}

function getViolationKey({ path, constraint = '' }: SchemaViolation): string {
  return `${path} ${constraint}`;
}
