import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { installSample, startCluster, writeSampleProduct, type SandboxCluster } from '#sandbox';
import { startHub, type TestHub } from '#test';

const VERSIONS = ['v1.1.3', 'v1.1.9', 'v1.2.0', 'v1.2.1', 'v1.2.2', 'v1.3.4', 'v1.3.10', 'v1.4.0-rc.1'];

let hub: TestHub;
let old: SandboxCluster;
let newer: SandboxCluster;

async function publishReleases(name: string, versions: string[]) {
  await hub.ok(['apply', '-f', await writeSampleProduct(hub.directory, versions, { name })]);
}
const listWrites = async () => [...(await old.writes()), ...(await newer.writes())];
const clearAudits = () => Promise.all([old.clearAudit(), newer.clearAudit()]);
const versions = async () =>
  (await hub.json('versions beacon --refresh')).items.map(({ cluster, version }) => `${cluster} ${version}`);

/** The writes to CRDs and Deployments, as `crd` and as the version deployed, with repeats dropped. */
async function summarizeWrites(cluster: SandboxCluster) {
  return (await cluster.writes())
    .filter(({ resource }) => ['customresourcedefinitions', 'deployments'].includes(resource))
    .map(({ resource, body }) =>
      resource === 'deployments' ? /beacon\/\w+:(v[\d.]+)/.exec(JSON.stringify(body))?.[1] : 'crd',
    )
    .filter((entry, index, all) => entry !== all[index - 1]);
}

beforeAll(async () => {
  [hub, old, newer] = await Promise.all([
    startHub(),
    startCluster({ name: 'old', auditBodies: true }),
    startCluster({ name: 'newer', auditBodies: true }),
  ]);
  await Promise.all([installSample(old, 'v1.1.3'), installSample(newer, 'v1.2.0')]);
  await Promise.all([hub.addCluster(old), hub.addCluster(newer), publishReleases('beacon', VERSIONS)]);
});
afterAll(() => Promise.all([hub, old, newer].map((server) => server?.stop())));

describe('two clusters at different versions', () => {
  it('lists the releases in order, with the recommended release of each minor', async () => {
    const { items } = await hub.json('releases beacon');
    const withStatus = (expected: string) =>
      items.filter(({ status }) => status === expected).map(({ version }) => version);
    expect(items.map(({ version }) => version)).toEqual(VERSIONS);
    expect(withStatus('recommended')).toEqual(['v1.1.9', 'v1.2.2', 'v1.3.10']);
    expect(withStatus('prerelease')).toEqual(['v1.4.0-rc.1']);
  });

  it('are read, planned and upgraded, and the rollout survives a restart of the hub', async () => {
    expect(await versions()).toEqual(['newer v1.2.0', 'old v1.1.3']);

    // A gap in one cluster's path refuses the rollout for both.
    await publishReleases('gapped', ['v1.1.3', 'v1.3.10']);
    const gapped = await hub.run('upgrade gapped --to latest --yes -o json');
    expect(gapped.code).toBe(3);
    expect(JSON.parse(gapped.stdout).blocked).toContainEqual(
      expect.objectContaining({ cluster: 'old', code: 'missing-minor' }),
    );
    expect(await listWrites()).toEqual([]);

    // A plan writes nothing.
    const { steps, blocked } = await hub.json('plan beacon --to latest');
    const getPath = (name: string) =>
      steps.filter(({ cluster }) => cluster === name).map(({ from, to }) => [from, to]);
    expect(getPath('old')).toEqual([
      ['v1.1.3', 'v1.2.2'],
      ['v1.2.2', 'v1.3.10'],
    ]);
    expect(getPath('newer')).toEqual([['v1.2.0', 'v1.3.10']]);
    expect(blocked).toEqual([]);
    expect(await listWrites()).toEqual([]);

    // Each hop is one minor, with CRDs before workloads.
    await hub.ok('upgrade beacon --to latest --name first --yes');
    expect(await summarizeWrites(old)).toEqual(['crd', 'v1.2.2', 'crd', 'v1.3.10']);
    expect(await summarizeWrites(newer)).toEqual(['crd', 'v1.3.10']);
    expect(await versions()).toEqual(['newer v1.3.10', 'old v1.3.10']);

    const controller = await old.api.get('/apis/apps/v1/namespaces/beacon/deployments/beacon-controller');
    expect(controller.spec.template.spec.containers[0].args).toEqual(['--log-level=info', '--relays=true']);
    expect(await old.api.find('/api/v1/namespaces/beacon/configmaps/beacon-polling')).toBeUndefined();
    expect((await old.api.get('/apis/beacon.example.com/v1/relays')).items).toEqual([]);

    // A second run and a downgrade write nothing.
    await clearAudits();
    await hub.ok('upgrade beacon --to latest --yes');
    expect(await listWrites()).toEqual([]);

    const { code, stdout, stderr } = await hub.run('upgrade beacon --to 1.2 --yes');
    expect(code).toBe(3);
    expect(stdout + stderr).toContain('downgrade');
    expect(await listWrites()).toEqual([]);

    await hub.process().stop('SIGTERM');
    await hub.start();
    await hub.ok('rollout wait first');
    const { status } = await hub.json('get rollout first');
    expect(status).toMatchObject({ phase: 'Succeeded', counts: { Succeeded: 2 } });
    expect(status.clusters).toMatchObject([
      { name: 'newer', phase: 'Succeeded', version: 'v1.3.10' },
      { name: 'old', phase: 'Succeeded', version: 'v1.3.10' },
    ]);
  });
});
