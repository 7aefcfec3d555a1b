import { spawn } from 'node:child_process';
import { mkdtempSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { waitFor } from './wait.js';

const MAX_OUTPUT_LENGTH = 256 * 1024;
const ERROR_OUTPUT_LENGTH = 3000;

// The shell execs the command, and leaves a watchdog in its process group. The watchdog reads a pipe from this
// process, which the kernel closes on any exit; it then kills the group.
const WATCHDOG_SCRIPT = `grace=$1; shift; exec 3<&0
(read _ <&3; kill -TERM $$ && sleep "$grace"; kill -KILL 0) >/dev/null 2>&1 &
exec "$@" </dev/null 3<&-`;

export interface ProcessOptions {
  env?: NodeJS.ProcessEnv;
  cwd?: string;
}

interface StartOptions extends ProcessOptions {
  /** The delay between SIGTERM and SIGKILL if this process exits first. */
  graceSeconds?: number;
}

export interface ManagedProcess {
  pid: number;
  /** The exit code, or null after a signal. */
  exited: Promise<number | null>;
  running(): boolean;
  /** The tail of its standard output and error, interleaved. */
  output(): string;
  signal(signal: NodeJS.Signals): void;
  /** As `waitFor`, but rejects immediately, with the output, if the subprocess exits. */
  waitFor<T>(description: string, probe: () => T | Promise<T>): Promise<NonNullable<Exclude<T, false>>>;
  stop(signal?: NodeJS.Signals): Promise<void>;
}

/** Starts a subprocess that cannot outlive this process, and whose children cannot outlive it. */
export function startProcess(
  executable: string,
  args: string[],
  { graceSeconds = 0, ...options }: StartOptions = {},
): ManagedProcess {
  const child = spawn('/bin/sh', ['-c', WATCHDOG_SCRIPT, 'sh', String(graceSeconds), executable, ...args], {
    ...options,
    detached: true,
  });
  let output = '';
  let running = true;
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding('utf8').on('data', (text: string) => {
      output += text;
      if (output.length > 2 * MAX_OUTPUT_LENGTH) output = output.slice(-MAX_OUTPUT_LENGTH);
    });
  }
  const exited = new Promise<number | null>((resolve, reject) => {
    child.once('error', reject).once('close', (code) => {
      running = false;
      resolve(code);
    });
  });
  return {
    pid: child.pid as number,
    exited,
    running: () => running,
    output: () => output,
    signal: (signal) => void child.kill(signal),
    async waitFor(description, probe) {
      try {
        return await waitFor(description, () => {
          if (!running) throw new Error(`${executable} exited during the wait for ${description}.`);
          return probe();
        });
      } catch (error) {
        (error as Error).message += `\n${output.slice(-ERROR_OUTPUT_LENGTH)}`;
        throw error;
      }
    },
    async stop(signal = 'SIGKILL') {
      child.kill(signal);
      await exited;
    },
  };
}

export interface TemporaryDirectory {
  path: string;
  remove(): Promise<void>;
}

let root: string | undefined;

/** Creates a private directory. It is removed at the latest when this process exits or is killed. */
export function createTemporaryDirectory(name: string): TemporaryDirectory {
  if (!root) {
    root = mkdtempSync(join(tmpdir(), 'fleetstep-'));
    // The second attempt removes files that a terminating server wrote during the first.
    const script = 'read _; rm -rf "$1" || { sleep 1; rm -rf "$1"; }';
    const cleanupProcess = spawn('/bin/sh', ['-c', script, 'sh', root], {
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    cleanupProcess.unref();
    (cleanupProcess.stdin as Socket).unref();
  }
  const path = mkdtempSync(join(root, `${name}-`));
  return { path, remove: () => rm(path, { recursive: true, force: true, maxRetries: 3 }) };
}
