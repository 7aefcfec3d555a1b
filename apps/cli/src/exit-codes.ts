import { HubError, HubUnreachableError } from '#client';
import { UserError } from '#model/core';

export const EXIT = { done: 0, failed: 1, badInput: 2, refused: 3, unfinished: 4, interrupted: 130 } as const;

/** Ends the command with `message` and the exit code `code`. */
export class ExitError extends Error {
  constructor(
    readonly code: number,
    message: string,
  ) {
    super(message);
  }
}

const BAD_INPUT_STATUSES = [400, 404, 413, 415, 422];

/** Only an internal error includes a stack trace. */
export function toExitError(error: unknown): ExitError {
  if (error instanceof ExitError) return error;
  if (error instanceof UserError) {
    return new ExitError(
      ['invalid', 'not-found'].includes(error.kind) ? EXIT.badInput : EXIT.failed,
      error.message,
    );
  }
  if (error instanceof HubError) {
    return new ExitError(
      BAD_INPUT_STATUSES.includes(error.status) ? EXIT.badInput : EXIT.failed,
      error.message,
    );
  }
  if (error instanceof HubUnreachableError) {
    return new ExitError(
      EXIT.failed,
      `${error.message} Start it with "fleetstep hub", or check FLEETSTEP_URL.`,
    );
  }
  const trace = error instanceof Error ? error.stack : String(error);
  return new ExitError(EXIT.failed, `This is a bug in fleetstep; please report it.\n${trace}`);
}
