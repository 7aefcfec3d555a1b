export interface SubprocessOptions {
  /** The complete environment: nothing is inherited from `process.env`. */
  env: NodeJS.ProcessEnv;
  cwd?: string;
  /** Written to stdin, which is then closed. */
  input?: string;
  timeoutMs?: number;
  /** The limit for each of stdout and stderr. Default: 1 MiB. */
  maxOutputBytes?: number;
  /** Copies stderr to `process.stderr` as it is written. */
  forwardStderr?: boolean;
  /** Sent on timeout, abort and excess output. Default: SIGKILL. */
  killSignal?: NodeJS.Signals;
  signal?: AbortSignal;
}

/** The message omits the arguments and the output, which may contain credentials. */
export class SubprocessError extends Error {
  constructor(
    executable: string,
    readonly reason: 'timeout' | 'output-limit' | 'failed',
    /** The exit code, the name of the terminating signal, or a spawn error code such as `ENOENT`. */
    readonly code: number | string | undefined,
    readonly stderr: string,
  ) {
    super(`${executable}: ${reason} (${code})`);
  }
}

const MAX_TIMER_MS = 2 ** 31 - 1;

/** Runs `executable` without a shell and returns its stdout. Throws `SubprocessError`, or `signal.reason` on abort. */
export async function runSubprocess(
  executable: string,
  args: readonly string[],
  options: SubprocessOptions,
): Promise<Buffer> {
  const { env, cwd, input = '', timeoutMs = 0, maxOutputBytes = 2 ** 20, signal } = options;
  // Imported on first use, to keep it out of the startup time.
  const { execa } = await import('execa');
  signal?.throwIfAborted();
  const subprocess = execa(executable, args, {
    env,
    extendEnv: false,
    cwd,
    input,
    encoding: 'buffer',
    stripFinalNewline: false,
    maxBuffer: maxOutputBytes,
    timeout: Math.min(Math.ceil(timeoutMs), MAX_TIMER_MS),
    cancelSignal: signal,
    killSignal: options.killSignal ?? 'SIGKILL',
    // `cleanup` would install signal handlers in this process.
    cleanup: false,
    reject: false,
  });
  const child = subprocess.nodeChildProcess;
  if (options.forwardStderr) child.stderr?.pipe(process.stderr);
  for (const stream of [child.stdout, child.stderr]) {
    // execa closes a stream that exceeds `maxBuffer`, but does not kill the process.
    stream?.once('close', () => stream.readableEnded || subprocess.kill());
    // A descendant of a killed process may keep the pipe open, and execa would wait for it.
    child.once('exit', () => child.killed && stream?.destroy());
  }
  const result = await subprocess;
  if (!result.failed) return toBuffer(result.stdout);
  signal?.throwIfAborted();
  const reason = result.isMaxBuffer ? 'output-limit' : result.timedOut ? 'timeout' : 'failed';
  const code = result.exitCode ?? result.signal ?? result.code;
  throw new SubprocessError(executable, reason, code, toBuffer(result.stderr).toString());
}

function toBuffer(bytes: Uint8Array = new Uint8Array()): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}
