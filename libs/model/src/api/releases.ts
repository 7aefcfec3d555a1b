import { z } from 'zod';
import { releaseViewSchema } from './fleet.js';

export const releaseListSchema = z.object({
  items: z.array(releaseViewSchema),
  channels: z.record(z.string(), z.string()).optional().describe('Versions by channel name.'),
  setAside: z
    .array(z.object({ name: z.string(), reason: z.string() }))
    .optional()
    .describe('Tags and entries of the source that are not releases.'),
  warnings: z
    .array(z.string())
    .optional()
    .describe('Sources that failed, so that their cached listing is used.'),
});
export type ReleaseList = z.infer<typeof releaseListSchema>;

export const releaseContentSchema = z.object({
  sources: z
    .array(
      z.object({ parts: z.array(z.string()), bundle: z.string().describe('Base64 of gzip, as uploaded.') }),
    )
    .optional()
    .describe('One for each distinct source. Absent while the download is in progress: retry the request.'),
});
export type ReleaseContent = z.infer<typeof releaseContentSchema>;
