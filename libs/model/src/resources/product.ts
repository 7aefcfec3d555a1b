import { z } from 'zod';
import { nameSchema, rangeSchema, createResourceSchema, variablesSchema } from './common-schemas.js';
import { partFields, partSchema, type PartSpec, type Requirement } from './part.js';
import { versionsSchema, type VersionAvailability, type ResolvedSource, type Versions } from './source.js';

const skipSchema = z
  .string()
  .regex(
    /^v?\d+\.\d+(?:\.\d+(?:[-+][-+.\da-zA-Z]+)?)?$/,
    'must be a version such as v1.4.1, or a minor such as 1.4',
  );

export const productSpecSchema = z.strictObject({
  preset: nameSchema.optional().describe('Start from a Product that ships with fleetstep.'),
  versions: versionsSchema.optional().describe('The available versions, if the source does not list them.'),
  skip: z.array(skipSchema).optional().describe('Withdrawn releases, or a minor version that never existed.'),
  stops: z
    .array(rangeSchema)
    .optional()
    .describe('Version ranges that a cluster must run before it leaves their minor.'),
  extraVersions: z
    .array(z.string().min(1))
    .optional()
    .describe(
      'Older releases to make available in addition to the newest ones, which are all that a channel lists.',
    ),
  buildMonths: z
    .record(z.string().regex(/^\d{4}-\d\d$/, 'must be a month such as 2026-03'), z.array(z.string().min(1)))
    .optional()
    .describe('Releases by build month. No hop goes to a release that was built in an earlier month.'),
  variables: variablesSchema.optional().describe('Override values found in the cluster.'),
  defaults: variablesSchema.optional().describe('Values for variables that have no other value.'),
  assumeVersion: z.string().min(1).optional().describe('The installed version, if it cannot be detected.'),
  parts: z.array(partSchema).min(1).max(50).optional().describe('Upgraded in this order in every hop.'),
  ...partFields,
});
export type ProductSpec = z.infer<typeof productSpecSchema>;

export const productSchema = createResourceSchema('Product', productSpecSchema);
export type Product = z.infer<typeof productSchema>;

/** A part with its inherited fields. */
export interface Part extends Omit<PartSpec, 'source' | 'requires' | 'maxSkew'> {
  source: ResolvedSource;
  requires: Requirement[];
  maxSkew: number;
}

/** A Product as the planner and the drivers see it: its preset expanded, and at least one part. */
export interface ResolvedProduct extends Pick<
  ProductSpec,
  'assumeVersion' | 'extraVersions' | 'buildMonths'
> {
  name: string;
  skip: string[];
  stops: string[];
  variables: Record<string, string>;
  defaults: Record<string, string>;
  parts: Part[];
  versions?: Versions;
  /** Set by workers, as are the releases of remote sources. */
  offer?: VersionAvailability;
}
