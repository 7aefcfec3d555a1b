// Makes a checkout ready to run: installs the locked npm packages if they are not there, then builds.
// It runs before anything is installed, so it imports only from Node.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

function readJson(file) {
  return JSON.parse(readFileSync(file, 'utf8'));
}

function runCommand(executable, ...args) {
  // Standard output belongs to the caller: `npm pack` prints the tarball's name there.
  const { status } = spawnSync(executable, args, { stdio: ['ignore', 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}

const { packages } = readJson('package-lock.json');
const installed = Object.keys({ ...packages[''].dependencies, ...packages[''].devDependencies })
  .map((name) => `node_modules/${name}`)
  .every(
    (directory) =>
      existsSync(directory) && readJson(`${directory}/package.json`).version === packages[directory].version,
  );

if (!installed) {
  // An outer `npm install --global` or `npm pack --dry-run` hands its flags down through the environment.
  const here = ['--global=false', '--dry-run=false', '--prefix=.'];
  runCommand(
    'npm',
    'install',
    '--no-save',
    '--include=dev',
    '--ignore-scripts',
    '--no-audit',
    '--no-fund',
    ...here,
  );
}
runCommand(process.execPath, 'node_modules/typescript/bin/tsc', '-p', 'tsconfig.build.json');
// Under a test runner it is "test", for which Vite would bundle React's development build.
process.env.NODE_ENV = 'production';
runCommand(process.execPath, 'node_modules/vite/bin/vite.js', 'build', '--config', 'apps/web/vite.config.ts');
