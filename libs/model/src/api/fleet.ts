import { z } from 'zod';
import { warningSchema } from '../refusal.js';
import { clusterSchema, clusterSpecSchema } from '../resources/cluster.js';
import { autoUpgradeSchema } from '../resources/rollout.js';
import { windowSchema } from '../resources/window.js';

export interface Page<Item> {
  items: Item[];
  /** The `continue` parameter for the next page. Absent on the last page. */
  continue?: string;
}

export const applyResultSchema = z.object({
  result: z.enum(['created', 'configured', 'unchanged']),
  warnings: z.array(warningSchema).optional(),
});
export type ApplyResult = z.infer<typeof applyResultSchema>;

/** Variable values may be secret, so only their names are returned. */
export const clusterViewSchema = clusterSchema.extend({
  spec: clusterSpecSchema.omit({ kubeconfig: true, variables: true }),
  status: z.object({
    server: z.string(),
    variables: z.array(z.string()),
    credentialExpiresAt: z.iso.datetime().optional(),
  }),
});
export type ClusterView = z.infer<typeof clusterViewSchema>;

export const windowViewSchema = windowSchema.extend({
  status: z.object({
    open: z.boolean(),
    next: z.array(z.object({ start: z.iso.datetime(), end: z.iso.datetime().nullable() })),
  }),
});
export type WindowView = z.infer<typeof windowViewSchema>;

export const autoUpgradeViewSchema = autoUpgradeSchema.extend({
  status: z.object({
    author: z.string().optional().describe('Who applied it last. It runs with their current permissions.'),
    rollouts: z.array(z.string()).describe('The rollouts that it started, oldest first.'),
    reason: z.string().optional().describe('What it waits for.'),
    until: z.iso.datetime().optional(),
  }),
});
export type AutoUpgradeView = z.infer<typeof autoUpgradeViewSchema>;

export const releaseViewSchema = z.object({
  version: z.string(),
  status: z.enum(['recommended', 'superseded', 'prerelease', 'skipped', 'unsupported']),
});
export type ReleaseView = z.infer<typeof releaseViewSchema>;

const conditionSchema = z.object({
  type: z.enum(['Available', 'Progressing', 'Degraded']),
  status: z.enum(['True', 'False', 'Unknown']),
  message: z.string().optional(),
});
export type Condition = z.infer<typeof conditionSchema>;

export const versionViewSchema = z.object({
  cluster: z.string(),
  product: z.string(),
  part: z.string(),
  version: z
    .string()
    .nullable()
    .describe('Null if the part is not installed or its version is unknown; see `conditions`.'),
  observedAt: z.iso.datetime(),
  conditions: z.array(conditionSchema),
});
export type VersionView = z.infer<typeof versionViewSchema>;
