import validRange from 'semver/ranges/valid.js';
import { z } from 'zod';
import { isDuration } from '../duration.js';
import { getErrorMessage } from '../errors.js';
import { LABEL_KEY, LABEL_VALUE, parseSelector } from '../selector.js';

export const API_VERSION = 'fleetstep/v1';

export const nameSchema = z
  .string()
  .max(200)
  .regex(
    /^[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?$/,
    'must be lower-case letters, digits, "-" and ".", with a letter or digit at each end',
  );

export const durationSchema = z.string().refine(isDuration, 'must be a duration such as 90s, 10m, 4h or 7d');

export const rangeSchema = z
  .string()
  .refine((text) => validRange(text) !== null, 'must be a version range such as ">=1.7.3" or "1.16.x"');

export const selectorSchema = z
  .string()
  .max(4096)
  .superRefine((text, context) => {
    try {
      parseSelector(text);
    } catch (error) {
      context.addIssue({ code: 'custom', message: getErrorMessage(error) });
    }
  });

export const variablesSchema = z.record(z.string().min(1), z.string());

export const metadataSchema = z.strictObject({
  name: nameSchema,
  labels: z
    .record(
      z.string().regex(LABEL_KEY, 'must be a Kubernetes label key, such as env or example.com/tier'),
      z.string().regex(LABEL_VALUE, 'must be at most 63 letters, digits, "-", "_" and "."'),
    )
    .optional(),
});
export type Metadata = z.infer<typeof metadataSchema>;

type ResourceSchema<Kind extends string, Spec extends z.ZodType> = z.ZodObject<
  {
    apiVersion: z.ZodLiteral<typeof API_VERSION>;
    kind: z.ZodLiteral<Kind>;
    metadata: typeof metadataSchema;
    spec: Spec;
  },
  z.core.$strict
>;

export function createResourceSchema<Kind extends string, Spec extends z.ZodType>(
  kind: Kind,
  spec: Spec,
): ResourceSchema<Kind, Spec> {
  return z.strictObject({
    apiVersion: z.literal(API_VERSION),
    kind: z.literal(kind),
    metadata: metadataSchema,
    spec,
  });
}

export const preferSchema = z.enum(['release', 'local']);

export const resolutionSchema = z.strictObject({
  object: z.string().min(1).describe('Kind/name or Kind/namespace/name; * is a wildcard.'),
  path: z.string().min(1).optional().describe('As the plan prints it. Default: the whole object.'),
  prefer: preferSchema,
  clusterSelector: selectorSchema.optional(),
});
export type ConflictResolution = z.infer<typeof resolutionSchema>;

export const acceptanceSchema = z.strictObject({
  code: z.enum(['data-loss', 'incompatible', 'unserved-version', 'missing-file']),
  object: z.string().min(1).optional().describe('Kind/name or Kind/namespace/name; * is a wildcard.'),
  path: z.string().min(1).optional().describe('As the plan prints it. Default: every path.'),
  clusterSelector: selectorSchema.optional(),
});
export type Acceptance = z.infer<typeof acceptanceSchema>;
