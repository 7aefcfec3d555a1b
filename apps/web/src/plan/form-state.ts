import type { Acceptance, RolloutSpec } from '#model';

export const STAGE_FIELDS = [
  'stage',
  'stageSelector',
  'stageConcurrency',
  'stageSoak',
  'stageApproval',
  'stageAllowEmpty',
] as const;
export type StageFormValues = Record<(typeof STAGE_FIELDS)[number], string>;

export const SWITCHES = {
  skipBlocked: 'Leave blocked clusters out',
  install: 'Install where it is missing',
  allowUnhealthy: 'Upgrade unhealthy clusters',
  noCanary: 'Skip the canary',
};

export const OPTIONS = [
  'concurrency',
  'maxFailures',
  'hopTimeout',
  'onFailure',
  'prefer',
  ...Object.keys(SWITCHES),
];

export function parseStages(params: URLSearchParams): StageFormValues[] {
  return params
    .getAll('stage')
    .map((_, index) => STAGE_FIELDS.map((field) => [field, params.getAll(field)[index] ?? '']))
    .map(Object.fromEntries);
}

export function toStageParams(stages: StageFormValues[]): Record<string, string[]> {
  return Object.fromEntries(STAGE_FIELDS.map((field) => [field, stages.map((stage) => stage[field])]));
}

/** The `accept` entries of the form. Each parameter is the JSON of one; malformed ones are ignored. */
export function getAcceptEntries(params: URLSearchParams): Acceptance[] {
  return params.getAll('accept').flatMap((text) => {
    try {
      const { code, object, path } = JSON.parse(text) as Acceptance;
      return typeof code === 'string' ? [{ code, object, path }] : [];
    } catch {
      return [];
    }
  });
}

const trimToUndefined = (text: string | null): string | undefined => text?.trim() || undefined;

/** A value that is not an integer is sent as a string, for the hub to validate. */
function coerceInteger(text: string | null): number | string | undefined {
  const value = trimToUndefined(text);
  return value !== undefined && /^\d+$/.test(value) ? Number(value) : value;
}

/** Reads only the parameters that the form shows, so that a link cannot set a hidden option. */
export function buildRolloutSpec(params: URLSearchParams, product: string): RolloutSpec {
  const on = (name: keyof typeof SWITCHES): true | undefined => params.has(name) || undefined;
  const stages = parseStages(params).map((values) => ({
    name: values.stage.trim(),
    clusterSelector: trimToUndefined(values.stageSelector),
    concurrency: coerceInteger(values.stageConcurrency),
    soak: trimToUndefined(values.stageSoak),
    approval: values.stageApproval !== '' || undefined,
    allowEmpty: values.stageAllowEmpty !== '' || undefined,
  }));
  const accept = getAcceptEntries(params);
  return {
    product,
    to: trimToUndefined(params.get('to')) ?? 'latest',
    clusterSelector: trimToUndefined(params.get('selector')),
    stages: stages.length > 0 ? stages : undefined,
    concurrency: coerceInteger(params.get('concurrency')),
    maxFailures: coerceInteger(params.get('maxFailures')) as number | undefined,
    hopTimeout: trimToUndefined(params.get('hopTimeout')),
    onFailure: params.get('onFailure') === 'halt' ? 'halt' : undefined,
    prefer: (['release', 'local'] as const).find((side) => side === params.get('prefer')),
    accept: accept.length > 0 ? accept : undefined,
    skipBlocked: on('skipBlocked'),
    install: on('install'),
    allowUnhealthy: on('allowUnhealthy'),
    canary: on('noCanary') && false,
  };
}
