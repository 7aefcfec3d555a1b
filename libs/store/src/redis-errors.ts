import { getErrorMessage, UserError } from '#model';

const ACL_RULES = '~fleetstep:* &fleetstep:* +@all -@dangerous +info';

const UNREACHABLE_PATTERN =
  /^(?:LOADING|MASTERDOWN|READONLY|UNBLOCKED|BUSY) |^Connection is closed|^Reached the max retries per request|^All sentinels are unreachable/;

/** Redis 6.2 adds this prefix to an error raised in a script. */
const SCRIPT_ERROR_PREFIX = /^ERR Error running script .*@user_script: \d+: -/;

/** Converts `error` to a `UserError` with a remedy if it means that Redis is unreachable or full. */
export function toOutageError(error: unknown): UserError | undefined {
  // A transaction fails with EXECABORT, and has the cause in `previousErrors`.
  const cause = getErrorMessage(
    (error as { previousErrors?: unknown[] } | undefined)?.previousErrors?.[0] ?? error,
  ).replace(SCRIPT_ERROR_PREFIX, '');
  if (UNREACHABLE_PATTERN.test(cause))
    return new UserError(
      'unavailable',
      'The hub cannot reach Redis. Check that it runs and that its disk has free space, and try again.',
    );
  if (cause.startsWith('OOM '))
    return new UserError('unavailable', 'Redis is out of memory. Raise its maxmemory, and try again.');
  if (cause.startsWith('MISCONF '))
    return new UserError('unavailable', 'Redis cannot write to its disk. Free disk space, and try again.');
  if (cause.startsWith('NOREPLICAS '))
    return new UserError('unavailable', "Redis's replicas are not in sync. Check them, and try again.");
  return toAclError(error);
}

export function toAclError(error: unknown): UserError | undefined {
  const cause = getErrorMessage(error);
  if (!/^(?:NOPERM |ERR ACL failure)/.test(cause)) return undefined;
  return new UserError(
    'unavailable',
    `The Redis user is missing a permission (${cause}). Grant it these ACL rules: ${ACL_RULES}`,
  );
}
