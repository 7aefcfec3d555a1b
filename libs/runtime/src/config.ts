import { isDuration, parseDuration, UserError } from '#model';

/** Returns true if FLEETSTEP_EXEC_PLUGINS lists `command` as an allowed credential plugin. */
export function isCommandAllowed(command: string): boolean {
  const allowedCommands = (process.env.FLEETSTEP_EXEC_PLUGINS ?? '').split(',').map((name) => name.trim());
  return command !== '' && allowedCommands.includes(command);
}

export function readLeaseTtlMs(): number | undefined {
  const text = process.env.FLEETSTEP_LEASE?.trim();
  if (!text) return undefined;
  if (isDuration(text) && parseDuration(text) >= 100) return parseDuration(text);
  throw new UserError(
    'invalid',
    `FLEETSTEP_LEASE is "${text}". Give a duration of at least 0.1s, such as 15s.`,
  );
}

/** How long a rollout is kept after its end, in milliseconds. */
export function readRetentionMs(): number {
  const text = process.env.FLEETSTEP_KEEP_ROLLOUTS?.trim() || '90d';
  if (text === 'forever') return Infinity;
  if (isDuration(text) && parseDuration(text) > 0) return parseDuration(text);
  throw new UserError(
    'invalid',
    `FLEETSTEP_KEEP_ROLLOUTS is "${text}". Give a duration such as 90d, or "forever".`,
  );
}
