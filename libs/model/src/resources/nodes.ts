import { z } from 'zod';

const planFileSchema = z.strictObject({
  file: z.string().min(1).describe('Its name, for messages.'),
  text: z.string().describe('Its YAML. Never returned, since it may contain Secrets.'),
  always: z
    .boolean()
    .optional()
    .describe("In a preset: keep this file when a Product's files replace the preset's."),
});
export type PlanFile = z.infer<typeof planFileSchema>;

export const nodesSchema = z
  .array(z.union([z.string().min(1), planFileSchema]))
  .min(1)
  .max(100)
  .describe('Files of system-upgrade-controller Plans. The CLI reads each path into {file, text}.');
