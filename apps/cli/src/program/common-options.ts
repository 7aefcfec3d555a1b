import { Option } from 'commander';

type Action = (...parameters: never[]) => Promise<number | void>;

/** An action's result is the exit code. */
export function createLazyAction(
  loadHandler: () => Promise<Action>,
): (...parameters: unknown[]) => Promise<void> {
  return async (...parameters) => {
    process.exitCode = (await (await loadHandler())(...(parameters as never[]))) ?? 0;
  };
}

export function formatExamples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  fleetstep ${line}`).join('\n')}`;
}

export function createOutputOption(...extraFormats: string[]): Option {
  return new Option('-o, --output <format>', 'output format').choices(['json', 'yaml', ...extraFormats]);
}

/** The environment variable hides the URL's password from other users of the machine. */
export function createRedisOption(description: string): Option {
  return new Option('--redis <url>', description).env('FLEETSTEP_REDIS');
}
