import { destination, levels, pino, stdTimeFunctions, type Logger } from 'pino';
import { getErrorMessage, redactText, UserError } from '#model';

/** JSON lines on standard error. */
export function createLogger(): Logger {
  const level = process.env.FLEETSTEP_LOG_LEVEL?.toLowerCase() || 'info';
  const knownLevels = [...Object.keys(levels.values), 'silent'];
  if (!knownLevels.includes(level)) {
    throw new UserError(
      'invalid',
      `FLEETSTEP_LOG_LEVEL is "${level}". Use one of ${knownLevels.join(', ')}.`,
    );
  }
  return pino(
    {
      level,
      timestamp: stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
      serializers: {
        err: describeError,
        error: describeError,
        cause: (cause: unknown) => redactText(getErrorMessage(cause)),
      },
    },
    destination({ fd: 2, sync: true }),
  );
}

/** Omits other properties: a Redis error includes its command's arguments, and an HTTP error its body. */
function describeError(error: unknown): object {
  const unexpected = error instanceof Error && !(error instanceof UserError);
  return {
    message: redactText(getErrorMessage(error)),
    ...(unexpected && { stack: redactText(error.stack ?? '') }),
  };
}

interface LogLevelSource {
  watch(signal: AbortSignal, onLevel: (level: string) => void): Promise<void>;
}

/** Applies the level set by `fleetstep log-level` to `log`. Returns a function that stops watching. */
export function watchLogLevel(source: LogLevelSource, log: Logger): () => void {
  const initialLevel = log.level;
  const controller = new AbortController();
  void source.watch(controller.signal, (requested) => {
    const level = requested === 'default' ? initialLevel : requested;
    if (level === log.level) return;
    log.level = level;
    log.info({ to: level }, 'The log level changed');
  });
  return () => controller.abort();
}
