import { z } from 'zod';
import { LABEL_KEY, LABEL_VALUE } from '#model';
import { windowSchema } from './window.js';

const GO_UNITS = { ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, s: 1000, m: 60_000, h: 3_600_000 };
const GO_TERM = /(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|ms|s|m|h)/g;
const SECOND_IN_NANOSECONDS = 1e9;

/** Parses a Go duration string, or a number of nanoseconds, into milliseconds. */
export function parseGoDuration(value: string | number | undefined): number {
  if (typeof value !== 'string') return (value ?? 0) * GO_UNITS.ns;
  return [...value.matchAll(GO_TERM)].reduce(
    (sum, [, amount, unit]) => sum + Number(amount) * GO_UNITS[unit as keyof typeof GO_UNITS],
    0,
  );
}

const durationSchema = z
  .string()
  .max(64)
  .refine(
    (text) => text === '0' || (text !== '' && text.replace(GO_TERM, '') === ''),
    'must be a duration such as 90s or 1h30m',
  );

const labelKey = z.string().regex(LABEL_KEY, 'must be a Kubernetes label key');
const labelValue = z.string().regex(LABEL_VALUE, 'must be at most 63 letters, digits, "-", "_" and "."');

const selectorSchema = z.strictObject({
  matchLabels: z.record(labelKey, labelValue).optional(),
  matchExpressions: z
    .array(
      z
        .strictObject({
          key: labelKey,
          operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']),
          values: z.array(labelValue).optional(),
        })
        .refine(
          ({ operator, values = [] }) => operator.endsWith('In') === values.length > 0,
          'In and NotIn need values, and Exists and DoesNotExist take none',
        ),
    )
    .optional(),
});
export type LabelSelector = z.infer<typeof selectorSchema>;

/** Copied to the pod unchanged, and validated by the API server in a dry run. */
const passthroughSchema = z.record(z.string(), z.unknown());

const containerSchema = z.strictObject({
  image: z.string().min(1),
  command: z.array(z.string()).optional(),
  args: z.array(z.string()).optional(),
  envs: z.array(passthroughSchema).optional(),
  envFrom: z.array(passthroughSchema).optional(),
  volumes: z
    .array(z.strictObject({ name: z.string(), source: z.string(), destination: z.string() }))
    .optional(),
  securityContext: passthroughSchema.optional(),
});
export type PlanContainer = z.infer<typeof containerSchema>;

const drainSchema = z
  .strictObject({
    timeout: z
      .union([
        durationSchema,
        z
          .int()
          .refine(
            (count) => count === 0 || count >= SECOND_IN_NANOSECONDS,
            'a plain number is nanoseconds here, which is too short for a drain. Add a unit, as in "60s"',
          ),
      ])
      .optional(),
    gracePeriod: z.int().optional(),
    deleteLocalData: z.boolean().optional(),
    deleteEmptydirData: z.boolean().optional(),
    ignoreDaemonSets: z.boolean().optional(),
    force: z.boolean().optional(),
    disableEviction: z.boolean().optional(),
    skipWaitForDeleteTimeout: z.int().optional(),
    podSelector: selectorSchema.optional(),
  })
  .refine(
    (drain) => drain.deleteLocalData === undefined || drain.deleteEmptydirData === undefined,
    'has both deleteLocalData and deleteEmptydirData; keep the latter',
  );
export type DrainSpec = z.infer<typeof drainSchema>;

export const planSchema = z.object({
  apiVersion: z.literal('upgrade.cattle.io/v1'),
  metadata: z.object({
    name: z.string().regex(/^[a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?$/, 'must be a Kubernetes name'),
    namespace: z.string(),
    labels: z.record(labelKey, labelValue).optional(),
    annotations: z.record(z.string(), z.string()).optional(),
  }),
  spec: z.strictObject({
    concurrency: z.int().min(0).optional(),
    jobActiveDeadlineSecs: z.int().optional(),
    nodeSelector: selectorSchema.optional(),
    serviceAccountName: z.string().optional(),
    priorityClassName: z.string().optional(),
    imagePullSecrets: z.array(passthroughSchema).optional(),
    tolerations: z.array(passthroughSchema).optional(),
    channel: z.string().optional(),
    version: z.string().optional(),
    secrets: z
      .array(
        z.strictObject({
          name: z.string().min(1),
          path: z.string().optional(),
          ignoreUpdates: z.boolean().optional(),
          defaultMode: z.int().optional(),
        }),
      )
      .optional(),
    exclusive: z.boolean().optional(),
    window: windowSchema.optional(),
    prepare: containerSchema.optional(),
    cordon: z.boolean().optional(),
    drain: drainSchema.optional(),
    upgrade: containerSchema,
    postCompleteDelay: durationSchema.optional(),
    postCompleteLabels: z.record(labelKey, z.string()).optional(),
  }),
});

/** A Plan of Rancher's system-upgrade-controller. */
export type NodePlan = z.infer<typeof planSchema>;
