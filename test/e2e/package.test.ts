import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import {
  installSample,
  getCommandOutput,
  startCluster,
  createTemporaryDirectory,
  writeSampleProduct,
} from '#sandbox';
import type { SandboxCluster } from '#sandbox';
import { ROOT, startHub } from '#test';

const INSTALL_TIMEOUT = 600_000;

let cluster: SandboxCluster;
beforeAll(async () => {
  cluster = await startCluster();
});
afterAll(() => cluster?.stop());

async function tarball(directory: string) {
  const name = await getCommandOutput('npm', ['pack', '--silent', '--pack-destination', directory], {
    cwd: ROOT,
  });
  return join(directory, name.trim());
}

/** Installs `spec` in an empty directory, and upgrades the cluster with what was installed. */
async function installAndUpgrade(
  spec: (directory: string) => string | Promise<string>,
  from: string,
  to: string,
) {
  const { path: cwd, remove } = createTemporaryDirectory('install');
  await writeFile(join(cwd, 'package.json'), '{}');
  await getCommandOutput('npm', ['install', '--prefer-offline', '--no-audit', '--no-fund', await spec(cwd)], {
    cwd,
  });
  const hub = await startHub({ cli: join(cwd, 'node_modules/.bin/fleetstep') });
  onTestFinished(() => hub.stop().then(remove));

  await installSample(cluster, from);
  await hub.addCluster(cluster);
  await hub.ok(['apply', '-f', await writeSampleProduct(cwd, [from, to])]);
  await hub.ok('upgrade beacon --to latest --yes');
  const { spec: live } = await cluster.api.get('/apis/apps/v1/namespaces/beacon/deployments/beacon-api');
  expect(live.template.spec.containers[0].image).toBe(`example.com/beacon/api:${to}`);

  const preset = { preset: 'argo-cd', source: { directory: join(cwd, 'beacon') } };
  expect(await hub.apply({ kind: 'Product', metadata: { name: 'shipped' }, spec: preset })).toContain(
    'created',
  );
}

describe(
  'installed in an empty directory, hub, upgrade and presets work',
  { timeout: INSTALL_TIMEOUT },
  () => {
    it("from npm pack's tarball", () => installAndUpgrade(tarball, 'v1.1.3', 'v1.2.2'));

    // This installs the last commit, not the working tree.
    it.skipIf(!existsSync(join(ROOT, '.git')))('from a git URL', () =>
      installAndUpgrade(() => `git+${pathToFileURL(ROOT)}`, 'v1.3.4', 'v1.4.0'),
    );
  },
);
