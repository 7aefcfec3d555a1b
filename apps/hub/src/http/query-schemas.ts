import { z } from 'zod';
import { auditEntrySchema, clusterPhaseSchema, nameSchema, rolloutPhaseSchema, selectorSchema } from '#model';

const booleanSchema = z.enum(['true', 'false']).transform((value) => value === 'true');

export const pageQuery = z.strictObject({
  limit: z.coerce.number().int().min(1).max(5000).default(500),
  continue: z.string().max(1000).optional().describe('The continuation token of the previous page.'),
});
export type PageQuery = z.infer<typeof pageQuery>;

export const listQuery = pageQuery.extend({ labelSelector: selectorSchema.optional() });
export type ListQuery = z.infer<typeof listQuery>;

export const rolloutsQuery = listQuery.extend({
  product: nameSchema.optional(),
  phase: rolloutPhaseSchema.optional(),
});
export type RolloutsQuery = z.infer<typeof rolloutsQuery>;

export const rolloutClustersQuery = pageQuery.extend({ phase: clusterPhaseSchema.optional() });
export type RolloutClustersQuery = z.infer<typeof rolloutClustersQuery>;

export const auditQuery = pageQuery.extend({
  who: z.string().optional().describe("A caller's name, or a user's."),
  action: z.string().optional().describe('An action such as rollout.approve, or a prefix such as rollout.'),
  target: z.string().optional(),
  outcome: auditEntrySchema.shape.outcome.optional(),
  since: z.iso.datetime({ offset: true }).optional(),
});
export type AuditQuery = z.infer<typeof auditQuery>;

export const versionsQuery = listQuery.extend({
  product: nameSchema.optional().describe('Default: every product.'),
  refresh: booleanSchema
    .optional()
    .describe('Read the clusters now, instead of returning the last observation.'),
});
export type VersionsQuery = z.infer<typeof versionsQuery>;

export const discoveryQuery = listQuery.extend({
  offline: booleanSchema.optional().describe('Do not query sources for their newest release.'),
});
export type DiscoveryQuery = z.infer<typeof discoveryQuery>;

export const operatorsQuery = listQuery.extend({ name: nameSchema.optional().describe('Default: all.') });
export type OperatorsQuery = z.infer<typeof operatorsQuery>;

export const setOperatorQuery = listQuery.extend({
  all: booleanSchema.optional().describe('Select every cluster. Either this or labelSelector is required.'),
});
export type SetOperatorQuery = z.infer<typeof setOperatorQuery>;

export const deleteQuery = z.strictObject({
  force: booleanSchema.optional().describe('Delete a Cluster or a Product even if a hop is in progress.'),
});
export type DeleteQuery = z.infer<typeof deleteQuery>;

export const applyQuery = z.strictObject({
  dryRun: booleanSchema.optional().describe('Validate the resource in isolation, and store nothing.'),
  skipSelectorCheck: booleanSchema
    .optional()
    .describe('For a client that has checked the selectors against Clusters that it sends next.'),
});
export type ApplyQuery = z.infer<typeof applyQuery>;

export const waitQuery = z.strictObject({
  wait: z.coerce
    .number()
    .min(0)
    .max(60)
    .default(0)
    .describe('Seconds to wait for planning to finish before responding.'),
});
export type WaitQuery = z.infer<typeof waitQuery>;

export const startQuery = z.strictObject({
  plan: z.string().min(1).max(200).optional().describe('Run this plan, instead of creating a new one.'),
});
export type StartQuery = z.infer<typeof startQuery>;

export function createPageSchema(item: z.ZodType): z.ZodType {
  return z.object({
    items: z.array(item),
    continue: z.string().optional().describe('Absent on the last page.'),
  });
}
