import { z } from 'zod';
import { nameSchema } from '../resources/common-schemas.js';
import { rolloutSchema } from '../resources/rollout.js';
import { planSchema } from './plan.js';

export const clusterPhaseSchema = z.enum([
  'Pending',
  'Upgrading',
  'Deferred',
  'Blocked',
  'Succeeded',
  'Unverified',
  'RolledBack',
  'Failed',
  'Skipped',
]);
export type ClusterPhase = z.infer<typeof clusterPhaseSchema>;

export const rolloutPhaseSchema = z.enum([
  'Planning',
  'Refused',
  'Running',
  'Waiting',
  'Paused',
  'Succeeded',
  'Failed',
  'Aborted',
]);
export type RolloutPhase = z.infer<typeof rolloutPhaseSchema>;

const hopResultSchema = z.object({
  parts: z.array(z.string()),
  from: z.string().nullable(),
  to: z.string(),
  outcome: z.enum(['Succeeded', 'Unverified', 'Failed', 'RolledBack']),
  startedAt: z.iso.datetime(),
  endedAt: z.iso.datetime(),
  reason: z.string().optional(),
});
export type HopResult = z.infer<typeof hopResultSchema>;

export const clusterStatusSchema = z.object({
  name: z.string(),
  stage: z.string(),
  phase: clusterPhaseSchema,
  version: z.string().nullable().describe('The lowest version among its parts.'),
  reason: z.string().describe('What it is doing, what it waits for, or why it stopped.'),
  detail: z.string().optional().describe("A failure's events and log lines."),
  until: z.iso.datetime().optional(),
  hops: z.array(hopResultSchema),
  hopStartedAt: z.iso
    .datetime()
    .optional()
    .describe('The start of the hop in progress, which is not in `hops`.'),
});
export type ClusterStatus = z.infer<typeof clusterStatusSchema>;

const rolloutStatusSchema = z.object({
  phase: rolloutPhaseSchema,
  reason: z.string().optional().describe('What it waits for, or why it ended.'),
  until: z.iso.datetime().optional(),
  stalled: z.boolean().describe('Only deferred or unverified clusters, and those that they block, remain.'),
  awaitingApproval: z.string().optional().describe('The name of the stage.'),
  target: z.string().optional(),
  digest: z.string().optional(),
  plan: z.string().describe("The plan's id."),
  counts: z.record(clusterPhaseSchema, z.int()),
  blocked: planSchema.shape.blocked.optional().describe('Why it was refused.'),
  createdBy: z.string(),
  within: z
    .string()
    .optional()
    .describe("The selector of the rollout's creator. No other cluster is written."),
  createdAt: z.iso.datetime(),
  endedAt: z.iso.datetime().optional(),
  approvals: z.array(z.object({ stage: z.string(), by: z.string(), at: z.iso.datetime() })),
});
export type RolloutStatus = z.infer<typeof rolloutStatusSchema>;

export const rolloutViewSchema = rolloutSchema.extend({ status: rolloutStatusSchema });
export type RolloutView = z.infer<typeof rolloutViewSchema>;

/** One event of a rollout's stream: its status, and the clusters that changed since the event before. */
export const rolloutUpdateSchema = z.object({
  revision: z.int(),
  status: rolloutStatusSchema,
  clusters: z.array(clusterStatusSchema),
});
export type RolloutUpdate = z.infer<typeof rolloutUpdateSchema>;

export const rolloutActionSchema = z.enum(['pause', 'resume', 'abort', 'retry', 'rollback']);
export type RolloutAction = z.infer<typeof rolloutActionSchema>;

export const approvalRequestSchema = z.strictObject({
  stage: nameSchema
    .optional()
    .describe('Default: the stage awaiting approval, else the next one that needs it.'),
  digest: z.string().min(1).optional().describe("Approve only if the rollout's digest is this one."),
});
export type ApprovalRequest = z.infer<typeof approvalRequestSchema>;
