import { z } from 'zod';
import { durationSchema, nameSchema, selectorSchema } from './common-schemas.js';

const textSchema = z.string().min(1).max(16_384);

const endpointFields = {
  url: textSchema.describe(
    'May contain {{variables}}, {{cluster.name}}, {{cluster.labels.KEY}} and {{version}}.',
  ),
  headers: z
    .record(z.string().regex(/^[-\w!#$%&'*+.^`|~]+$/, 'must be the name of an HTTP header'), textSchema)
    .optional()
    .describe("Take credentials from a Cluster's variables: Authorization: Bearer {{token}}."),
  ca: textSchema.optional().describe("PEM certificates to trust instead of the system's."),
};

const celCheckSchema = z.strictObject({
  apiVersion: textSchema,
  kind: textSchema,
  namespace: textSchema.optional().describe('Default: all.'),
  name: textSchema.optional(),
  labelSelector: textSchema.optional(),
  expression: textSchema.describe('Must be true of each `object`, or of the list `objects`.'),
  allowEmpty: z.boolean().optional().describe('Pass if no object matches.'),
});
export type CelCheck = z.infer<typeof celCheckSchema>;

const httpCheckSchema = z.strictObject({
  ...endpointFields,
  status: z.int().min(200).max(599).optional().describe('Default: any from 200 to 299.'),
  contains: textSchema.optional().describe('Text that the body must contain.'),
});
export type HttpCheck = z.infer<typeof httpCheckSchema>;

const prometheusCheckSchema = z.strictObject({
  ...endpointFields,
  query: textSchema.describe('An instant query. Each of its values must be within min and max.'),
  min: z.number().optional(),
  max: z.number().optional(),
  allowEmpty: z.boolean().optional().describe('Pass if the result is empty.'),
});
export type PrometheusCheck = z.infer<typeof prometheusCheckSchema>;

export const checkSchema = z
  .strictObject({
    name: nameSchema,
    clusterSelector: selectorSchema.optional(),
    when: z
      .enum(['before', 'after', 'both'])
      .optional()
      .describe('Run before each hop, after each hop and through a soak, or both (default).'),
    timeout: durationSchema.optional().describe('For each attempt. Default: 10s; for cel, 1m.'),
    cel: celCheckSchema.optional(),
    http: httpCheckSchema.optional(),
    prometheus: prometheusCheckSchema.optional(),
  })
  .refine(
    ({ cel, http, prometheus }) => [cel, http, prometheus].filter(Boolean).length === 1,
    'needs exactly one of cel, http and prometheus',
  );
export type Check = z.infer<typeof checkSchema>;
