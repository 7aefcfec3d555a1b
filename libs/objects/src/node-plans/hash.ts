import { createHash } from 'node:crypto';
import { isRecord, type KubeObject, getValueAt } from '../object.js';
import type { NodePlan } from './schema.js';

const DIGEST_ANNOTATION = 'upgrade.cattle.io/digest';
/** kubectl substitutes these characters, so that a hash cannot form a word. */
const HASH_SUBSTITUTIONS: Record<string, string> = { 0: 'g', 1: 'h', 3: 'k', a: 'm', e: 't' };

/** An image tag cannot contain a "+". */
export function toImageTag(version: string): string {
  return version.replaceAll('+', '-');
}

/** The `latestHash` that system-upgrade-controller computes. `secrets` are the Plan's hashed Secrets, in order. */
export function computePlanHash(plan: NodePlan, version: string, secrets: KubeObject[]): string {
  // The Plan as it would be stored in a cluster at `version`.
  const asApplied = { ...plan, spec: { ...plan.spec, version: plan.spec.version && version } };
  const paths = plan.metadata.annotations?.[DIGEST_ANNOTATION]?.split(',') ?? [];
  const digestValues = paths.map((path) => {
    const value = getValueAt(asApplied, ...path.split('.'));
    return formatGoValue((Array.isArray(value) ? value[0] : value) ?? '').trim();
  });
  const pieces = [
    toImageTag(version),
    plan.spec.serviceAccountName ?? '',
    ...digestValues,
    ...secrets.map(computeSecretHash),
  ];
  return createHash('sha224').update(pieces.join('')).digest('hex');
}

/** The hash that `kubectl create secret --append-hash` computes. */
export function computeSecretHash({ data, immutable, metadata, type = 'Opaque' }: KubeObject): string {
  // Serialized manually: an object would order integer-like keys first.
  const entries = getSortedEntries(isRecord(data) ? data : {}).map((pair) => pair.map(toJson).join(':'));
  const rest = JSON.stringify({ immutable, kind: 'Secret', name: metadata.name, type }).slice(1);
  const json = `{"data":${entries.length > 0 ? `{${entries.join(',')}}` : 'null'},${rest}`;
  const digest = createHash('sha256').update(json).digest('hex');
  return digest.slice(0, 10).replace(/[013ae]/g, (digit) => HASH_SUBSTITUTIONS[digit] ?? digit);
}

function toJson(value: unknown): string {
  return JSON.stringify(value);
}

function getSortedEntries(record: Record<string, unknown>): [string, unknown][] {
  return Object.entries(record).sort(([a], [b]) => (a < b ? -1 : 1));
}

/** A JSON value as Go's fmt.Sprint prints it. */
function formatGoValue(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(formatGoValue).join(' ')}]`;
  if (!isRecord(value)) return String(value);
  const entries = getSortedEntries(value).map(([key, inner]) => `${key}:${formatGoValue(inner)}`);
  return `map[${entries.join(' ')}]`;
}
