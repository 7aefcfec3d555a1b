import { z } from 'zod';
import { checkSchema } from './check.js';
import { helmSchema } from './helm.js';
import {
  acceptanceSchema,
  durationSchema,
  nameSchema,
  rangeSchema,
  resolutionSchema,
  selectorSchema,
} from './common-schemas.js';
import { nodesSchema } from './nodes.js';
import { openshiftSchema } from './openshift.js';
import { sourceSchema } from './source.js';

const patchSchema = z.strictObject({
  patch: z.string().min(1).optional().describe('A strategic merge patch or a JSON patch, as YAML.'),
  path: z.string().min(1).optional().describe('A file that the CLI reads into `patch`.'),
  target: z
    .strictObject({
      group: z.string().optional(),
      version: z.string().optional(),
      kind: z.string().optional(),
      name: z.string().optional(),
      namespace: z.string().optional(),
      labelSelector: selectorSchema.optional(),
      annotationSelector: selectorSchema.optional(),
    })
    .optional(),
  clusterSelector: selectorSchema.optional(),
  versionRange: rangeSchema.optional(),
});
export type Patch = z.infer<typeof patchSchema>;

/** Version ranges by Product name or `kubernetes`. The key `versionRange` limits the entry to some releases. */
const requirementSchema = z.record(z.string().min(1), rangeSchema);
export type Requirement = z.infer<typeof requirementSchema>;

const stringListSchema = z.array(z.string().min(1));

/** The fields that a part has, and that a Product's spec may set for all of its parts. */
export const partFields = {
  source: sourceSchema.optional(),
  namespace: nameSchema.optional().describe('The namespace of objects that specify none.'),
  files: stringListSchema
    .min(1)
    .optional()
    .describe("Globs. Default: the release's kustomization, else all its YAML and JSON."),
  kustomize: z.string().min(1).optional().describe('A directory of the release, or a glob that matches one.'),
  provider: nameSchema
    .optional()
    .describe("The part is this Cluster API provider, by clusterctl's label, such as bootstrap-k3s."),
  helm: helmSchema.optional().describe('The part is a Helm release, and its source contains charts.'),
  nodes: nodesSchema.optional(),
  openshift: openshiftSchema
    .optional()
    .describe('The part is the cluster itself, through its version operator.'),
  substitute: z.literal('envsubst').optional().describe('Also substitute ${NAME:=default}.'),
  images: stringListSchema.optional().describe("Globs for the images whose tag is the product's version."),
  version: z
    .union([z.strictObject({ annotation: z.string().min(1) }), z.literal('kubelet')])
    .optional()
    .describe('Where the version is read.'),
  patches: z.array(patchSchema).optional(),
  ignore: stringListSchema
    .optional()
    .describe('Objects never written: Kind/name or Kind/namespace/name; * is a wildcard.'),
  keep: stringListSchema.optional().describe('Command-line flags that keep their live values.'),
  optInFlags: stringListSchema
    .optional()
    .describe('Command-line flags that a hop never adds. Where one is live, it is merged like any other.'),
  resolve: z.array(resolutionSchema).optional(),
  accept: z.array(acceptanceSchema).optional().describe('Refusals whose risk is accepted.'),
  oldest: z
    .string()
    .regex(/^v?\d+\.\d+\.\d+$/, 'must be a version such as v1.0.0')
    .optional()
    .describe('A cluster on an older release must be upgraded manually.'),
  irreversible: rangeSchema
    .optional()
    .describe('A hop into this range, from outside it, cannot be rolled back.'),
  requires: z.union([requirementSchema, z.array(requirementSchema)]).optional(),
  checks: z
    .array(checkSchema)
    .max(50)
    .optional()
    .describe('Must pass before and after each hop, and through a soak.'),
  hopTimeout: durationSchema.optional(),
};

export const partSchema = z.strictObject({
  name: nameSchema,
  role: nameSchema.optional().describe('The part runs on clusters that have this role. Default: on all.'),
  maxSkew: z
    .int()
    .min(1)
    .optional()
    .describe('How many minor versions it may lag behind earlier parts. Default: 1.'),
  removalsOnly: z
    .boolean()
    .optional()
    .describe('Only remove the webhook entries that a release drops; a later part applies the rest.'),
  ...partFields,
});
export type PartSpec = z.infer<typeof partSchema>;
