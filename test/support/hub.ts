import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { findFreePort, runCommand, startProcess, createTemporaryDirectory } from '#sandbox';
import type { Json, ManagedProcess, RunOptions, RunResult, SandboxCluster } from '#sandbox';
import { CLI } from './paths.js';

const home = createTemporaryDirectory('home').path;

/** Nothing of the developer's own logins, hub or proxies reaches the program under test. */
function buildEnvironment(extra?: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return { PATH: process.env.PATH, HOME: home, NODE_COMPILE_CACHE: join(home, 'compiled'), ...extra };
}

/** Runs the built CLI to its end. `env` adds to a clean environment. */
export function runCli(args: string[], options: RunOptions = {}, cli = CLI): Promise<RunResult> {
  return runCommand(process.execPath, [cli, ...args], { ...options, env: buildEnvironment(options.env) });
}

/** Starts the built CLI, and leaves it running. */
export function startCli(args: string[], env?: NodeJS.ProcessEnv, cli = CLI): ManagedProcess {
  return startProcess(process.execPath, [cli, ...args], { env: buildEnvironment(env), graceSeconds: 10 });
}

export interface HubOptions {
  /** Default: the hub's embedded Valkey. */
  redis?: string;
  /** Default: true. */
  worker?: boolean;
  /** For the hub and its workers. */
  env?: NodeJS.ProcessEnv;
  /** Another installation's `fleetstep`. */
  cli?: string;
}

/** Words split at spaces, or as they are. */
type Words = string | string[];

export type TestHub = Awaited<ReturnType<typeof startHub>>;

/** `fleetstep hub` on a free port, with its own data directory. */
export async function startHub({ redis, worker = true, env, cli = CLI }: HubOptions = {}) {
  const directory = createTemporaryDirectory('hub');
  const data = join(directory.path, 'data');
  const port = await findFreePort();
  const url = `http://127.0.0.1:${port}`;
  const redisFlags = redis ? ['--redis', redis] : [];
  const started: ManagedProcess[] = [];
  let hub: ManagedProcess;

  async function start() {
    const flags = ['--data', data, '--port', String(port), ...redisFlags, ...(worker ? [] : ['--no-worker'])];
    started.push((hub = startCli(['hub', ...flags], env, cli)));
    await hub.waitFor('the hub to be ready', () =>
      fetch(`${url}/readyz`).then(
        ({ ok }) => ok,
        () => false,
      ),
    );
  }
  await start();
  const token = (await readFile(join(data, 'admin.token'), 'utf8')).trim();
  const login = { FLEETSTEP_URL: url, FLEETSTEP_TOKEN: token };
  const split = (words: Words) => (typeof words === 'string' ? words.split(' ') : words);

  const runHubCommand = (words: Words, options: RunOptions = {}) =>
    runCli(split(words), { ...options, env: { ...login, ...options.env } }, cli);

  async function ok(words: Words, options?: RunOptions) {
    const { code, stdout, stderr } = await runHubCommand(words, options);
    if (code === 0) return stdout;
    const command = split(words).join(' ');
    throw new Error(
      `fleetstep ${command} exited with ${code}:\n${stdout}${stderr}\nHub:\n${hub.output().slice(-3000)}`,
    );
  }

  return {
    url,
    token,
    data,
    /** For a test's own files. It goes with the hub. */
    directory: directory.path,
    login,
    process: () => hub,
    /** Starts it again on the same port and data, after `process().stop()`. */
    start,
    /** Runs the CLI against this hub, whatever the exit code. */
    run: runHubCommand,
    /** As `run`, but returns standard output, and throws unless the exit code is 0. */
    ok,
    json: async (words: Words): Promise<Json> => JSON.parse(await ok([...split(words), '-o', 'json'])),
    /** `apply -f -` of resources, which need no `apiVersion`. */
    apply(...resources: Json[]) {
      const documents = resources.map((resource) =>
        JSON.stringify({ apiVersion: 'fleetstep/v1', ...resource }),
      );
      return ok('apply -f -', { input: documents.join('\n---\n') });
    },
    addCluster: (cluster: SandboxCluster, ...flags: string[]) =>
      ok(['cluster', 'add', cluster.name, '--kubeconfig', cluster.kubeconfigPath(), ...flags]),
    /** `fleetstep worker` with this hub's key. Needs `redis`. It stops with the hub. */
    async startWorker(extra?: NodeJS.ProcessEnv) {
      const key = env?.FLEETSTEP_KEY ?? (await readFile(join(data, 'key'), 'utf8')).trim();
      const child = startCli(['worker', ...redisFlags], { FLEETSTEP_KEY: key, ...env, ...extra }, cli);
      started.push(child);
      return child;
    },
    async stop() {
      // An embedded Valkey outlives a killed hub, so the hub gets the chance to stop it.
      if (!redis && !hub.running()) await start();
      await Promise.all(started.map((child) => child.stop(child === hub && !redis ? 'SIGTERM' : 'SIGKILL')));
      await directory.remove();
    },
  };
}
