import { z } from 'zod';

/** An error response, as defined by RFC 9457. */
export const problemSchema = z.object({
  type: z.string(),
  title: z.string(),
  status: z.int(),
  detail: z.string().describe('The cause and the remedy.'),
  errors: z
    .array(z.object({ path: z.array(z.union([z.string(), z.int()])), message: z.string() }))
    .optional()
    .describe('The invalid fields.'),
});
export type ProblemDetails = z.infer<typeof problemSchema>;
