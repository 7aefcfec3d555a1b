import type { LogLevelRequest } from '#model';
import { isDuration, UserError } from '#model/core';
import { formatTime } from '#presentation';
import { connectToHub } from '../hub-client.js';
import { printOutput, type OutputOptions } from '../output.js';

export async function runLogLevel(
  level: LogLevelRequest['level'] | undefined,
  options: OutputOptions & { for?: string },
): Promise<void> {
  if (options.for !== undefined && !(level && isDuration(options.for)))
    throw new UserError('invalid', '--for needs a level and a duration, as in: log-level debug --for 10m');
  const hub = connectToHub();
  const setting = await (level ? hub.setLogLevel({ level, for: options.for }) : hub.getLogLevel());
  await printOutput(options, setting, () => [
    setting.until
      ? `Every hub and worker logs at ${setting.level} until ${formatTime(setting.until, Date.now())}.`
      : 'Each hub and worker logs at the level that it started with.',
  ]);
}
