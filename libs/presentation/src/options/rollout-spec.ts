import type { RolloutSpec } from '#model';
import { UserError } from '#model/core';
import { parseListFlag, parseSelectorFlags, type SelectorOptions } from './parse-flags.js';

export interface SpecFlags extends SelectorOptions {
  to?: string;
  from?: string;
  stage?: string[];
  concurrency?: string;
  canary: boolean;
  hopTimeout?: string;
  maxFailures?: string;
  onFailure?: string;
  install?: true;
  skipBlocked?: true;
  allowUnhealthy?: true;
  assumeVersion?: string;
  ignoreSkew?: string[];
  prefer?: string;
  resolve?: string[];
  accept?: string[];
  allowEmpty?: string[];
}

/** Parses the YAML of one `--resolve` or `--accept` flag into its entries. */
export type EntryParser = (field: 'resolve' | 'accept', text: string) => unknown[];

/** Fields whose flag has another name. */
export const ROLLOUT_FLAG_NAMES = {
  name: '--name',
  product: 'the product',
  clusterSelector: '-l',
  stages: '--stage',
};

/** Overrides `base` with `flags`. Values are not validated against the schema. */
export function buildRolloutSpec(
  product: string | undefined,
  flags: SpecFlags,
  parseEntries: EntryParser,
  base?: RolloutSpec,
): RolloutSpec {
  const readEntries = (field: 'resolve' | 'accept'): unknown[] | undefined =>
    flags[field] && [
      ...flags[field].flatMap((text) => toEntries(field, parseEntries(field, text))),
      ...(base?.[field] ?? []),
    ];
  const overrides: Record<keyof RolloutSpec, unknown> = {
    product,
    to: flags.to,
    from: flags.from,
    clusterSelector: parseSelectorFlags(flags),
    stages: withAllowEmpty(
      flags.stage?.map(parseStageFlag) ?? base?.stages,
      parseListFlag(flags.allowEmpty) ?? [],
    ),
    concurrency: coerceInteger(flags.concurrency),
    maxFailures: coerceInteger(flags.maxFailures),
    onFailure: flags.onFailure,
    hopTimeout: flags.hopTimeout,
    canary: flags.canary ? undefined : false,
    install: flags.install,
    skipBlocked: flags.skipBlocked,
    allowUnhealthy: flags.allowUnhealthy,
    assumeVersion: flags.assumeVersion,
    ignoreSkew: parseListFlag(flags.ignoreSkew),
    prefer: flags.prefer,
    resolve: readEntries('resolve'),
    accept: readEntries('accept'),
  };
  const spec = {
    ...base,
    ...Object.fromEntries(Object.entries(overrides).filter(([, value]) => value !== undefined)),
  };
  if (spec.product === undefined) {
    throw new UserError(
      'invalid',
      'Name a product, as "fleetstep get products" lists them, or pass a Rollout with -f.',
    );
  }
  return spec as RolloutSpec;
}

const ENTRY_EXAMPLES = {
  resolve: '{object: Deployment/web, prefer: local}',
  accept: '{code: data-loss, object: StatefulSet/db}',
};

/** `--accept CODE` is short for `--accept '{code: CODE}'`. */
function toEntries(field: 'resolve' | 'accept', values: unknown[]): unknown[] {
  const entries = values.map((value) =>
    field === 'accept' && typeof value === 'string' ? { code: value } : value,
  );
  if (entries.length > 0 && entries.every((entry) => typeof entry === 'object' && entry !== null))
    return entries;
  throw new UserError('invalid', `--${field} takes an entry such as '${ENTRY_EXAMPLES[field]}'.`);
}

function withAllowEmpty(stages: RolloutSpec['stages'], stageNames: string[]): RolloutSpec['stages'] {
  const unknownName = stageNames.find((name) => !stages?.some((stage) => stage.name === name));
  if (unknownName !== undefined)
    throw new UserError(
      'invalid',
      `--allow-empty takes names of stages, and no stage is named "${unknownName}".`,
    );
  return stages?.map((stage) => (stageNames.includes(stage.name) ? { ...stage, allowEmpty: true } : stage));
}

function coerceInteger(text: string | undefined): string | number | undefined {
  return /^-?\d+$/.test(text ?? '') ? Number(text) : text;
}

function parseStageFlag(text: string): NonNullable<RolloutSpec['stages']>[number] {
  const [, name, clusterSelector] = /^([^:]+):(.*\S.*)$/.exec(text) ?? [];
  if (name) return { name, clusterSelector };
  throw new UserError('invalid', '--stage takes a name and a selector, as in --stage staging:env=staging.');
}
