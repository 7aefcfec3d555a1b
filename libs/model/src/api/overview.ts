import { z } from 'zod';
import { durationSchema } from '../resources/common-schemas.js';

const productSummarySchema = z.object({
  product: z.string(),
  version: z.string().nullable().describe('The lowest version among its parts.'),
  minorsBehind: z.int().optional().describe('The newest available release is this many minors ahead.'),
  outdated: z.boolean().describe('A newer release is available, possibly only a patch.'),
  health: z
    .enum(['unreachable', 'degraded', 'progressing', 'healthy', 'absent'])
    .describe('The worst among its parts. unreachable: it could not be read, and shows its last version.'),
  message: z.string().optional(),
  observedAt: z.iso.datetime(),
});
export type ProductSummary = z.infer<typeof productSummarySchema>;

export const fleetRowSchema = z.object({
  name: z.string(),
  labels: z.record(z.string(), z.string()).optional(),
  federation: z.string().optional(),
  unmanaged: z.boolean().optional(),
  credentialExpiresAt: z.iso.datetime().optional(),
  products: z.array(productSummarySchema),
  unread: z
    .array(z.string())
    .optional()
    .describe('Products that no worker has observed on this cluster yet.'),
});
export type FleetRow = z.infer<typeof fleetRowSchema>;

export const calendarEntrySchema = z.object({
  window: z.string(),
  spans: z
    .array(z.object({ start: z.iso.datetime(), end: z.iso.datetime() }))
    .describe('Clipped to the requested time range.'),
});
export type CalendarEntry = z.infer<typeof calendarEntrySchema>;

export const logLevelRequestSchema = z.strictObject({
  level: z
    .enum(['trace', 'debug', 'info', 'warn', 'error', 'default'])
    .describe('default: each process reverts to its startup level.'),
  for: durationSchema.optional().describe('Default: 1h.'),
});
export type LogLevelRequest = z.infer<typeof logLevelRequestSchema>;

export const logLevelSchema = logLevelRequestSchema.pick({ level: true }).extend({
  until: z.iso.datetime().optional(),
});
export type LogLevel = z.infer<typeof logLevelSchema>;

/** An identity provider for dashboard sign-in. */
export interface SignInProvider {
  label: string;
  issuer: string;
  clientId: string;
  scopes: string[];
}
