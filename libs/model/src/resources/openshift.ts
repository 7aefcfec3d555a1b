import { z } from 'zod';
import { durationSchema } from './common-schemas.js';

export const openshiftSchema = z.strictObject({
  channel: z
    .string()
    .regex(/^[a-z]+$/, 'must be a word such as stable, fast or eus, with no version')
    .optional()
    .describe("The update channel, without its minor version. Default: the cluster's own."),
  acceptRisks: z
    .array(z.string().min(1))
    .max(1000)
    .optional()
    .describe('Names of accepted conditional update risks.'),
  degradedFor: durationSchema
    .optional()
    .describe('How long an operator may be degraded during an update before the hop fails. Default: 20m.'),
});

/** OpenShift's update graph. Edges refer to indexes in `nodes`. */
export interface UpdateGraph {
  /** Oldest first. */
  nodes: string[];
  /** For each node, the targets of its recommended edges. */
  edges: number[][];
  conditional: { from: number; to: number; risks: string[] }[];
  /** Names of the risks that apply to every cluster. Each cluster evaluates the other risks itself. */
  universalRisks?: string[];
}
