export type ErrorKind = 'invalid' | 'not-found' | 'conflict' | 'forbidden' | 'unavailable';

/** An error that the user can fix. Its message states the cause and the remedy, and is shown without a stack. */
export class UserError extends Error {
  constructor(
    readonly kind: ErrorKind,
    message: string,
  ) {
    super(message);
  }
}

export function createNotFoundError(kind: { name: string; plural: string }, name: string): UserError {
  return new UserError(
    'not-found',
    `No ${kind.name} is named "${name}". "fleetstep get ${kind.plural}" lists them.`,
  );
}

export function getErrorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
