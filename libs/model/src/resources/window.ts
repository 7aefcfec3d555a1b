import { z } from 'zod';
import { durationSchema, createResourceSchema, selectorSchema } from './common-schemas.js';

export const windowSpecSchema = z.strictObject({
  clusterSelector: selectorSchema.optional(),
  allowEmpty: z.boolean().optional().describe('Do not refuse it if clusterSelector matches no cluster.'),
  timeZone: z.string().min(1).optional().describe('An IANA name such as Europe/Berlin. Default: UTC.'),
  days: z.array(z.string().min(1)).min(1).optional(),
  start: z.string().min(1).optional(),
  end: z.string().min(1).optional().describe('Belongs to the day on which the window opened.'),
  cron: z.string().min(1).optional(),
  duration: durationSchema.optional(),
  from: z.string().min(1).optional(),
  until: z.string().min(1).optional(),
  freeze: z.boolean().optional().describe('Inverts the Window: no hop starts inside it.'),
  reason: z.string().max(1000).optional(),
});

export const windowSchema = createResourceSchema('Window', windowSpecSchema);
export type Window = z.infer<typeof windowSchema>;
