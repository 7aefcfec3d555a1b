import { z } from 'zod';
import { nameSchema } from './common-schemas.js';

const valuesSchema = z.record(z.string(), z.unknown()).meta({ format: 'helm-values' });

export const helmSchema = z.strictObject({
  release: nameSchema.max(53).optional().describe("The Helm release's name. Default: the Product's."),
  values: valuesSchema.optional().describe("Override the Helm release's values. Strings may use variables."),
  manifestValues: valuesSchema
    .optional()
    .describe(
      "Values with which the chart renders the project's plain manifests, for clusters that installed those.",
    ),
});
