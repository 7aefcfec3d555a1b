import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import type { ProcessOptions } from './process.js';

export interface RunOptions extends ProcessOptions {
  input?: string;
}

export interface RunResult {
  /** Null after a signal. */
  code: number | null;
  stdout: string;
  stderr: string;
}

/** Runs a command asynchronously: blocking would stall the kubelet and webhooks in this process. */
export async function runCommand(
  executable: string,
  args: string[],
  { input, ...options }: RunOptions = {},
): Promise<RunResult> {
  const child = spawn(executable, args, options);
  // A command may exit without reading its input.
  child.stdin.on('error', () => undefined).end(input);
  const [stdout, stderr, [code]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, 'close'),
  ]);
  return { code, stdout, stderr };
}

/** As `runCommand`, but returns stdout, and throws unless the exit code is 0. */
export async function getCommandOutput(
  executable: string,
  args: string[],
  options?: RunOptions,
): Promise<string> {
  const { code, stdout, stderr } = await runCommand(executable, args, options);
  if (code !== 0) throw new Error(`${executable} ${args.join(' ')} exited with ${code}:\n${stderr}${stdout}`);
  return stdout;
}
