import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { findFreePort, writeSampleProduct, type RunResult } from '#sandbox';
import { runCli, startHub, type TestHub } from '#test';

let hub: TestHub;
beforeAll(async () => {
  hub = await startHub();
});
afterAll(() => hub?.stop());

async function file(name: string, text: string) {
  await writeFile(join(hub.directory, name), text);
  return join(hub.directory, name);
}

async function stored(kind: string) {
  const reply = await fetch(`${hub.url}/api/v1/${kind}`, {
    headers: { authorization: `Bearer ${hub.token}` },
  });
  return ((await reply.json()) as { items: unknown[] }).items;
}

/** One message on standard error, with all of `mentions` and no stack trace, and nothing stored. */
async function expectRefusal({ code, stdout, stderr }: RunResult, exitCode: number, ...mentions: string[]) {
  for (const mention of mentions) expect(stderr).toContain(mention);
  expect(stderr.match(/^error:/gm)).toHaveLength(1);
  expect(stderr).not.toMatch(/^\s+at /m);
  expect({ code, stdout }).toEqual({ code: exitCode, stdout: '' });
  expect([await stored('clusters'), await stored('products')]).toEqual([[], []]);
}

const TWO_CONTEXTS = `apiVersion: v1
kind: Config
clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}]
users: [{name: u, user: {token: t}}]
contexts: [{name: eu, context: {cluster: c, user: u}}, {name: us, context: {cluster: c, user: u}}]
`;

describe('bad input', () => {
  const add = async (text: string) =>
    hub.run(['cluster', 'add', 'a', '--kubeconfig', await file('config', text)]);

  it('a kubeconfig that is not YAML', async () => {
    await expectRefusal(await add('clusters: [\n  - :'), 2, join(hub.directory, 'config'));
  });

  it('a kubeconfig with two contexts and no current one', async () => {
    await expectRefusal(await add(TWO_CONTEXTS), 2, 'eu', 'us', '--context');
  });

  it('a kubeconfig whose context names a missing cluster', async () => {
    await expectRefusal(
      await add(`${TWO_CONTEXTS.replace('name: c,', 'name: d,')}current-context: eu`),
      2,
      '"c"',
    );
  });

  it('an unknown field, after a valid resource', async () => {
    const sound = await readFile(await writeSampleProduct(hub.directory, ['v1.0.0']), 'utf8');
    const text = `${sound}---\n${sound.replace('name: beacon', 'name: other')}  namespce: x\n`;
    const line = text.trimEnd().split('\n').length;
    await expectRefusal(
      await hub.run(['apply', '-f', await file('two.yaml', text)]),
      2,
      `two.yaml:${line}`,
      'namespce',
      '"namespace"',
    );
  });

  it('a source with no release directories', async () => {
    await mkdir(join(hub.directory, 'bare'));
    const product = await writeSampleProduct(hub.directory, [], { name: 'bare' });
    await expectRefusal(await hub.run(['apply', '-f', product]), 2, 'bare', 'version');
  });

  it('an empty release directory', async () => {
    const product = await writeSampleProduct(hub.directory, ['v1.0.0'], { name: 'hollow' });
    await mkdir(join(hub.directory, 'hollow/v1.1.0'));
    await expectRefusal(await hub.run(['apply', '-f', product]), 2, 'v1.1.0');
  });

  it('a product that was never applied', async () => {
    await expectRefusal(await hub.run('upgrade nothing --to latest --yes'), 2, 'nothing', 'get products');
  });

  it('a hub that is not running', async () => {
    const url = `http://127.0.0.1:${await findFreePort()}`;
    await expectRefusal(await hub.run('versions', { env: { FLEETSTEP_URL: url } }), 1, url, 'fleetstep hub');
  });

  it('a hub that was never started', async () => {
    await expectRefusal(await runCli(['versions']), 1, 'fleetstep hub', 'FLEETSTEP_URL');
  });

  it('a hub with no Valkey or Redis to run', async () => {
    const args = ['hub', '--port', '0', '--data', join(hub.directory, 'second')];
    await expectRefusal(await runCli(args, { env: { PATH: hub.directory } }), 1, 'valkey-server', '--redis');
  });

  it('a demo with no server executables, and nothing to install them with', async () => {
    await expectRefusal(
      await runCli(['demo'], { env: { PATH: hub.directory } }),
      1,
      'kube-apiserver',
      'micromamba',
    );
  });
});
