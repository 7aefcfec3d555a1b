import { z } from 'zod';
import { refusalSchema, warningSchema } from '../refusal.js';
import { rolloutSpecSchema } from '../resources/rollout.js';

export const planRequestSchema = z.strictObject({
  spec: rolloutSpecSchema,
  diff: z.boolean().optional().describe('Also compute the diff of each object.'),
  immediate: z
    .boolean()
    .optional()
    .describe('The caller starts the plan as soon as it is ready. Within 10 s it is not planned again.'),
});
export type PlanRequest = z.infer<typeof planRequestSchema>;

const fieldDiffSchema = z.object({
  path: z.string(),
  from: z.string().optional().describe('Absent if the field is added. Secret data is hidden.'),
  to: z.string().optional().describe('Absent if the field is removed.'),
});
export type FieldDiff = z.infer<typeof fieldDiffSchema>;

const objectDiffSchema = z.object({
  object: z.string().describe('Kind/name or Kind/namespace/name.'),
  action: z
    .enum(['create', 'update', 'replace', 'remove', 'leave', 'unchanged'])
    .describe('leave: the release dropped it, and it stays. unchanged: listed only for what is kept.'),
  changes: z.array(fieldDiffSchema),
  kept: z
    .array(fieldDiffSchema)
    .describe("Local changes that are preserved: from the release's value to the live one."),
});
export type ObjectDiff = z.infer<typeof objectDiffSchema>;

const planStepSchema = z.object({
  cluster: z.string(),
  part: z.string(),
  from: z.string().nullable().describe('Null for a fresh install.'),
  to: z.string(),
  stage: z.string(),
  irreversible: z.string().optional().describe('Why this hop cannot be rolled back.'),
  notes: z.array(z.string()).optional().describe('What the user should know even without the diff.'),
  removals: z.array(z.string()).optional().describe('Objects that the hop deletes once it is healthy.'),
  diff: z.string().optional().describe("A key of the plan's diffs; equal diffs share one."),
});
export type PlanStep = z.infer<typeof planStepSchema>;

const clusterReasonSchema = z.object({ cluster: z.string(), reason: z.string() });

const planStageSchema = z.object({
  name: z.string(),
  clusters: z.int(),
  concurrency: z.int(),
  soak: z.string().optional(),
  approval: z.boolean(),
});
export type PlanStage = z.infer<typeof planStageSchema>;

const clusterField = { cluster: z.string().describe('"*" if it applies to all clusters.') };

export const planSchema = z.object({
  id: z.string(),
  phase: z.enum(['Planning', 'Ready', 'Refused', 'Failed']),
  error: z.string().optional().describe('Why planning itself failed.'),
  product: z.string(),
  target: z.string().optional(),
  digest: z.string(),
  stages: z.array(planStageSchema),
  steps: z.array(planStepSchema).describe("Each cluster's steps are in execution order."),
  blocked: z.array(refusalSchema.extend(clusterField)),
  accepted: z.array(refusalSchema.extend(clusterField)).describe('Refusals that an `accept` entry overrode.'),
  warnings: z.array(warningSchema.extend(clusterField)).describe('Risks that block nothing.'),
  deferred: z.array(clusterReasonSchema),
  skipped: z.array(clusterReasonSchema).describe('Clusters that do not run the product, or are unmanaged.'),
  upToDate: z
    .array(z.object({ cluster: z.string(), version: z.string() }))
    .describe('At the target, and healthy.'),
  openings: z
    .array(z.object({ cluster: z.string(), at: z.iso.datetime() }))
    .describe('The next opening for each cluster whose Window is closed.'),
  frozen: z.array(clusterReasonSchema).optional().describe('Clusters under a freeze that has no end.'),
  estimatedEnd: z.iso.datetime().optional(),
  diffs: z.record(z.string(), z.array(objectDiffSchema)).optional(),
});
export type Plan = z.infer<typeof planSchema>;
