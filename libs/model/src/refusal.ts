import { z } from 'zod';
import { formatAcceptEntry } from './accept-entry.js';
import { acceptanceSchema } from './resources/common-schemas.js';

export const refusalSchema = z.object({
  code: z.enum([
    'downgrade',
    'missing-minor',
    'unknown-version',
    'not-installed',
    'skew',
    'conflict',
    'data-loss',
    'stored-version',
    'invalid-object',
    'missing-variable',
    'missing-dependency',
    'unhealthy',
    'forbidden',
    'managed-elsewhere',
    'wrong-cluster',
    'incompatible',
    'no-window',
    'busy',
    'unserved-version',
    'missing-file',
    'empty-selector',
    'stale-plan',
  ]),
  message: z
    .string()
    .describe('Object, cause and remedy. Omits the cluster name, so that equal refusals group.'),
  accept: acceptanceSchema
    .omit({ clusterSelector: true })
    .optional()
    .describe('The `accept` entry that overrides this refusal. Absent if it cannot be accepted.'),
});
export type Refusal = z.infer<typeof refusalSchema>;

export const warningSchema = z.object({
  code: z.string().describe('A kebab-case identifier of the kind of warning.'),
  message: z.string().describe('Omits the cluster name, so that equal warnings group.'),
});
export type Warning = z.infer<typeof warningSchema>;

const ACCEPT_HINT = ' To accept the risk, add to `accept`: ';

/** Builds a refusal that `entry` overrides, and appends the entry to `message`. */
export function createAcceptableRefusal(entry: NonNullable<Refusal['accept']>, message: string): Refusal {
  return { code: entry.code, message: `${message}${ACCEPT_HINT}${formatAcceptEntry(entry)}`, accept: entry };
}

/** The refusal as a plan lists it once it is accepted: without the instruction to accept it. */
export function toAcceptedRefusal(refusal: Refusal): Refusal {
  return { ...refusal, message: refusal.message.split(ACCEPT_HINT, 1).join('') };
}

/** Thrown by code that cannot return a refusal as its result. */
export class RefusalError extends Error {
  constructor(readonly refusal: Refusal) {
    super(refusal.message);
  }
}
