import { z } from 'zod';
import {
  acceptanceSchema,
  durationSchema,
  nameSchema,
  preferSchema,
  rangeSchema,
  resolutionSchema,
  createResourceSchema,
  selectorSchema,
} from './common-schemas.js';

const CONCURRENCY_MESSAGE = 'must be a count such as 5, or a percentage such as 20%';
const concurrencySchema = z.union(
  [z.int().min(1), z.string().regex(/^(?:100|[1-9]\d?)%$/, CONCURRENCY_MESSAGE)],
  {
    error: CONCURRENCY_MESSAGE,
  },
);

const stageSchema = z.strictObject({
  name: nameSchema,
  clusterSelector: selectorSchema.optional(),
  concurrency: concurrencySchema.optional(),
  soak: durationSchema.optional().describe('How long its clusters must stay healthy before the next stage.'),
  approval: z.boolean().optional(),
  allowEmpty: z.boolean().optional().describe('Do not refuse the plan if this stage has no cluster.'),
});

export const rolloutSpecSchema = z.strictObject({
  product: nameSchema,
  to: z
    .string()
    .min(1)
    .optional()
    .describe(
      'A minor, an exact version, latest, or a channel. Optional if the node Plans specify versions.',
    ),
  from: rangeSchema
    .optional()
    .describe('Clusters whose installed version is outside this range are skipped.'),
  clusterSelector: selectorSchema.optional(),
  stages: z
    .array(stageSchema)
    .max(100)
    .refine((stages) => new Set(stages.map(({ name }) => name)).size === stages.length, 'names must differ')
    .optional()
    .describe('A cluster belongs to the first that matches; the rest form a last stage.'),
  concurrency: concurrencySchema
    .optional()
    .describe('Clusters upgraded in parallel, unless the stage sets it. Default: 10.'),
  maxFailures: z
    .int()
    .min(0)
    .optional()
    .describe('No new hop starts once more clusters than this have failed. Default: 0.'),
  onFailure: z.enum(['rollback', 'halt']).optional().describe('Default: rollback.'),
  hopTimeout: durationSchema.optional().describe('Time to become healthy. Default: 10m.'),
  canary: z.boolean().optional().describe('Try each release on one cluster first. Default: true.'),
  install: z.boolean().optional().describe('Install the target on clusters where it is not installed.'),
  skipBlocked: z.boolean().optional().describe('Skip blocked clusters instead of refusing the rollout.'),
  allowUnhealthy: z.boolean().optional().describe('Also upgrade clusters that are already unhealthy.'),
  assumeVersion: z.string().min(1).optional().describe('The installed version, if it cannot be detected.'),
  ignoreSkew: z.array(nameSchema).optional().describe('Federation members to exclude from the skew check.'),
  prefer: preferSchema.optional().describe('Resolves every conflict that no `resolve` entry matches.'),
  resolve: z.array(resolutionSchema).optional(),
  accept: z.array(acceptanceSchema).optional().describe('Refusals whose risk is accepted.'),
});
export type RolloutSpec = z.infer<typeof rolloutSpecSchema>;

export const rolloutSchema = createResourceSchema('Rollout', rolloutSpecSchema);
export type Rollout = z.infer<typeof rolloutSchema>;

export const autoUpgradeSchema = createResourceSchema(
  'AutoUpgrade',
  z.strictObject({
    follow: z
      .string()
      .min(1)
      .describe("patch: each cluster stays on its minor. minor: the latest release. Else a channel's name."),
    minAge: durationSchema.optional().describe('How long a release must have been available.'),
    rollout: rolloutSpecSchema.omit({ to: true, from: true }),
  }),
);
export type AutoUpgrade = z.infer<typeof autoUpgradeSchema>;
