import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { runHub } from '#hub';
import { ensureExecutables, startValkey, createTemporaryDirectory } from '#sandbox';
import { LOCAL_FLAG, startFleet } from './fleet.js';
import { writeShellSetup } from './shell-setup.js';

const CLI = [process.execPath, fileURLToPath(new URL('../main.js', import.meta.url))];

const CONTROLLER_FLAGS =
  'kubectl --kubeconfig prod-eu.kubeconfig -n beacon get deployment beacon-controller ' +
  '-o custom-columns=IMAGE:..image,FLAGS:..args';

/** Each step is a description, followed by the commands that demonstrate it. */
const DEMO_STEPS: [string, ...string[]][] = [
  ['Register the clusters and the product with the hub.', 'fleetstep apply -f clusters.yaml -f beacon.yaml'],
  ['Versions are read from the clusters themselves.', 'fleetstep versions beacon'],
  [`Someone has added ${LOCAL_FLAG} on prod-eu.`, CONTROLLER_FLAGS],
  [
    'Each cluster gets its own path: a minor at a time, on the latest patch, CRDs first.',
    'fleetstep upgrade beacon --to 1.3 --stage staging:env=staging --stage prod:env=prod --name beacon-1-3 --yes',
    'fleetstep versions beacon',
  ],
  [
    `The releases dropped --poll and added --relays. The local ${LOCAL_FLAG} is still there.`,
    CONTROLLER_FLAGS,
  ],
];

function printLine(text: string): void {
  process.stdout.write(`${text}\n`);
}

async function runCommand(command: string, cwd: string, env: NodeJS.ProcessEnv): Promise<number> {
  printLine(`$ ${command}`);
  const [executable = '', ...args] = command
    .split(' ')
    .flatMap((word) => (word === 'fleetstep' ? CLI : word));
  const [code] = await once(
    spawn(executable, args, { cwd, env, stdio: ['ignore', 'inherit', 'inherit'] }),
    'exit',
  );
  return (code as number | null) ?? 1;
}

async function runDemoSteps(cwd: string, env: NodeJS.ProcessEnv): Promise<number> {
  for (const [description, ...commands] of DEMO_STEPS) {
    printLine(`\n# ${description}`);
    for (const command of commands) {
      const code = await runCommand(command, cwd, env);
      if (code !== 0) return code;
    }
  }
  return 0;
}

async function waitForInterrupt(setup: string, dashboard: string): Promise<void> {
  printLine(`
Everything stays up until Ctrl-C. To explore, in another terminal:

  . ${setup}
  fleetstep rollout report beacon-1-3
  fleetstep plan beacon --to 1.4 --diff
  fleetstep upgrade beacon --to 1.4    # its pods crash: one cluster tries it, and is rolled back

Or look at the dashboard. This link signs you in:

  ${dashboard}
`);
  // Not `once`: npm forwards a terminal's SIGINT, so it can arrive twice.
  await new Promise((resolve) => process.on('SIGINT', resolve));
}

/** Child processes and temporary files are cleaned up even if this process exits early or is killed. */
export async function runDemo(): Promise<number> {
  await ensureExecutables();
  printLine('# Starting three real Kubernetes control planes and a hub, all on 127.0.0.1.');
  printLine(
    '# They run Beacon, an invented product. No containers are run: a fake kubelet reports pod status.',
  );
  const directory = createTemporaryDirectory('demo');
  process.env.FLEETSTEP_LOG_LEVEL ||= 'error';
  const valkey = await startValkey();
  const [clusters, hub] = await Promise.all([
    startFleet(directory.path),
    runHub({ data: join(directory.path, 'hub'), port: 0, redis: valkey.url }),
  ]);
  const login = { FLEETSTEP_URL: hub.url, FLEETSTEP_TOKEN: hub.token };
  const env = { ...process.env, ...login, KUBECACHEDIR: join(directory.path, 'kubectl') };
  const code = await runDemoSteps(directory.path, env);
  if (code === 0 && process.stdin.isTTY && process.stdout.isTTY) {
    await waitForInterrupt(
      await writeShellSetup(directory.path, CLI, login),
      `${hub.url}/#token=${hub.token}`,
    );
  } else if (code === 0) {
    printLine(
      `\n# The dashboard was at ${hub.url}. In a terminal, the demo stays up so that you can open it.`,
    );
  }
  await hub.stop();
  await Promise.all([valkey, ...clusters].map((server) => server.stop()));
  await directory.remove();
  return code;
}
