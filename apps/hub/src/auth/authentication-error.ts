import type { Caller } from '#model';

/** The request's token grants no role. The message never contains any part of the token. */
export class AuthenticationError extends Error {
  constructor(
    readonly reason: string,
    remedy: string,
    readonly who: Pick<Caller, 'name' | 'via'> = { name: 'anonymous', via: 'token' },
    readonly statusCode = 401,
  ) {
    super(`${reason}. ${remedy}.`);
  }
}
