import { z } from 'zod';
import { LIMITS } from '../limits.js';
import { nameSchema, createResourceSchema, variablesSchema } from './common-schemas.js';

export const clusterSpecSchema = z.strictObject({
  kubeconfig: z
    .string()
    .min(1)
    .max(LIMITS.resourceBytes)
    .describe(
      "The kubeconfig's text; in a file given to the CLI, its path. Stored encrypted, never returned.",
    ),
  context: z.string().min(1).optional().describe("Default: the kubeconfig's current context."),
  federation: nameSchema.optional().describe('Clusters with the same value form one installation.'),
  roles: z.array(nameSchema).optional(),
  variables: variablesSchema.optional(),
  mirrors: z
    .record(z.string().min(1), z.string().min(1))
    .optional()
    .describe('Registry mirrors for images that a release adds.'),
  managementState: z
    .enum(['Managed', 'Unmanaged'])
    .optional()
    .describe('Unmanaged: observed, never written.'),
  requireApproval: z.boolean().optional().describe("The cluster's stage needs an approval in every rollout."),
});

export const clusterSchema = createResourceSchema('Cluster', clusterSpecSchema);
export type Cluster = z.infer<typeof clusterSchema>;
