import type { Window } from '#model';
import { UserError } from '#model/core';

export function createFreezeNameError(name: string): UserError {
  return new UserError('invalid', `Not frozen: another Window is named "${name}". Choose another name.`);
}

export function requireFreeze({ metadata: { name }, spec }: Window): void {
  if (spec.freeze) return;
  throw new UserError(
    'invalid',
    `"${name}" is a maintenance window, not a freeze. To remove it, run: fleetstep delete window ${name}`,
  );
}
