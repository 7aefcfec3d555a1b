import { z } from 'zod';
import { durationSchema } from '../resources/common-schemas.js';

const logLevelSchema = z.enum(['Normal', 'Debug', 'Trace', 'TraceAll']);

const operatorSettingsSchema = z.object({
  logLevel: z.string().optional().describe('The log level of the operands.'),
  operatorLogLevel: z.string().optional().describe('The log level of the operator.'),
  managementState: z.string().optional(),
});
export type OperatorSettings = z.infer<typeof operatorSettingsSchema>;

export const operatorChangeSchema = z
  .strictObject({
    logLevel: logLevelSchema.optional(),
    operatorLogLevel: logLevelSchema.optional(),
    // Not Removed, which may delete data.
    managementState: z.enum(['Managed', 'Unmanaged', 'Force']).optional(),
    for: durationSchema.optional().describe('Revert the change after this duration. Default: never.'),
  })
  .refine(
    ({ logLevel, operatorLogLevel, managementState }) => logLevel ?? operatorLogLevel ?? managementState,
    'needs a log level or a management state to set',
  );
export type OperatorChange = z.infer<typeof operatorChangeSchema>;

const operatorViewSchema = z.object({
  name: z.string(),
  version: z.string().optional(),
  conditions: z.array(
    z.object({
      type: z.string(),
      status: z.string(),
      reason: z.string().optional(),
      message: z.string().optional(),
    }),
  ),
  settings: operatorSettingsSchema.optional().describe('Present only if the operator was requested by name.'),
  revertsAt: z.iso.datetime().optional().describe('When a temporary change is reverted.'),
});
export type OperatorView = z.infer<typeof operatorViewSchema>;

const installationSchema = z.object({
  preset: z.string().optional(),
  helm: z.object({ release: z.string(), namespace: z.string(), chart: z.string() }).optional(),
  version: z.string().describe('The lowest version detected.'),
  product: z.string().optional().describe('A Product that has been applied for it.'),
  newest: z.string().optional().describe("Its source's newest release, if known."),
  minorsBehind: z.number().optional(),
});
export type DiscoveredInstallation = z.infer<typeof installationSchema>;

/** The result of a request to one cluster. */
export interface ClusterResult<Item> {
  cluster: string;
  items: Item[];
  fault?: string;
  changed?: boolean;
}

export function createClusterResultSchema(item: z.ZodType): z.ZodType {
  return z.object({
    cluster: z.string(),
    items: z.array(item),
    fault: z.string().optional().describe('Why the cluster could not be read, or changed.'),
    changed: z.boolean().optional().describe('True if the request changed something on the cluster.'),
  });
}

export const operatorsResultSchema = createClusterResultSchema(operatorViewSchema);
export const discoveryResultSchema = createClusterResultSchema(installationSchema);
