import { z } from 'zod';
import { createClusterResultSchema } from './cluster-requests.js';

export const diagnosticResultSchema = z.object({
  subject: z.string().describe('Such as store, workers, helm or rights.'),
  state: z.enum(['ok', 'warning', 'problem']),
  message: z.string().describe('The result and, unless `state` is ok, the remedy.'),
});
export type DiagnosticResult = z.infer<typeof diagnosticResultSchema>;

export const clusterDiagnosticsSchema = createClusterResultSchema(diagnosticResultSchema);

export type ExecutableName = 'helm' | 'kustomize' | 'git';

/** A worker's response to a status request. */
export interface WorkerStatus {
  name: string;
  /** The worker's clock, in epoch milliseconds. */
  now: number;
  /** The executables that the worker cannot run. */
  lacks: ExecutableName[];
}

export const restoreResultSchema = z.object({
  madeAt: z.iso.datetime().describe('When the backup was created.'),
  freeze: z.string().describe('The freeze that now blocks every cluster.'),
  clusters: z.int(),
  products: z.int(),
  rollouts: z.int(),
  unfinished: z.array(z.string()).describe('Rollouts that are paused until they are resumed.'),
  disabledTokens: z.array(z.string()).describe('Tokens that grant nothing until an admin enables them.'),
  disabledChatLinks: z
    .array(z.string())
    .describe('Chat links that are disabled likewise, each as SERVICE:ID.'),
  staleProducts: z
    .array(z.string())
    .describe('Products that are no longer valid with their preset, and must be applied again.'),
});
export type RestoreResult = z.infer<typeof restoreResultSchema>;
