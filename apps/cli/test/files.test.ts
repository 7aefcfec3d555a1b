import { mkdirSync, symlinkSync, truncateSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, describe, expect, it } from 'vitest';
import { LIMITS, unpackRelease } from '#model';
import { createCertificate, createTemporaryDirectory } from '#sandbox';
import { loadResources } from '../src/files/load.js';
import { packDirectory } from '../src/files/releases.js';

const scratch = createTemporaryDirectory('cli-files');
afterAll(() => scratch.remove());

let directoryCount = 0;
function createDirectory(files: Record<string, string | Buffer>) {
  const root = join(scratch.path, String(directoryCount++));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), content);
  }
  return root;
}

async function resources(path: string): Promise<any[]> {
  return (await loadResources([path])).resources.map(({ resource: formatResource }) => formatResource);
}
const readResources = (text: string | Buffer, others = {}) =>
  resources(join(createDirectory({ 'r.yaml': text, ...others }), 'r.yaml'));
const formatResource = (kind: string, spec: string, name = 'a') =>
  `apiVersion: fleetstep/v1\nkind: ${kind}\nmetadata: {name: ${name}}\nspec:\n${spec.replaceAll(/^/gm, '  ')}\n`;
const formatRollout = (extraLines = '', name = 'a') =>
  formatResource('Rollout', `product: p\nto: 1.10\n${extraLines}`, name);
const RELEASE = { 'releases/v1.0.0/a.yaml': 'a: 1' };
const formatProduct = (extraLines = '') =>
  formatResource('Product', `source: {directory: releases}\n${extraLines}`);

describe('values', () => {
  it('takes each type from the schema, not from the YAML syntax', async () => {
    const [{ metadata, spec }] = await readResources(`
      apiVersion: fleetstep/v1
      kind: Rollout
      metadata: {name: 007, labels: {gpu: yes, tier: 1.50, 1: 0x1F, since: 2024-01-01}}
      spec:
        product: p
        to: 1.10
        maxFailures: "2"
        canary: no
        stages: [{name: 1, concurrency: 5, approval: True}, {name: on, concurrency: 20%}]`);
    expect(metadata).toEqual({
      name: '007',
      labels: { gpu: 'yes', tier: '1.50', 1: '0x1F', since: '2024-01-01' },
    });
    expect(spec).toEqual({
      product: 'p',
      to: '1.10',
      maxFailures: 2,
      canary: false,
      stages: [
        { name: '1', concurrency: 5, approval: true },
        { name: 'on', concurrency: '20%' },
      ],
    });
  });

  it('coerces types inside unions, and keeps times as strings', async () => {
    const [window, { spec }] = await readResources(
      `${formatProduct('requires: {kubernetes: 1.30}\nskip: [1.20]')}---\n${formatResource('Window', 'start: 22:00\nend: 04:00')}`,
      RELEASE,
    );
    expect(spec).toMatchObject({ requires: { kubernetes: '1.30' }, skip: ['1.20'] });
    expect(window.spec).toEqual({ start: '22:00', end: '04:00' });
  });

  const json =
    '{\n\t"apiVersion": "fleetstep/v1", "kind": "Rollout",\n\t"metadata": {"name": "a"},\n\t"spec": {"product": "p", "to": 1.10}}';
  it.each([
    ['a byte-order mark and CRLF', `\ufeff${formatRollout().replaceAll('\n', '\r\n')}`],
    ['lone CRs', formatRollout().replaceAll('\n', '\r')],
    ['comments and empty documents', `# one\n---\n---\n${formatRollout()}...\n---\n# two\n`],
    ['an empty list field', formatRollout('stages:')],
    ['the status that get prints', `${formatRollout()}status: {phase: Running}`],
    ['JSON with tabs', json],
    ['a list as get prints it', `{"items": [${json}]}`],
    ['a merge', formatResource('Rollout', '<<: [{to: 1.10, product: q}, {to: 2}]\nproduct: p')],
  ])('reads %s like the canonical file', async (_title, text) => {
    expect(await readResources(text)).toEqual(await readResources(formatRollout()));
  });

  const buildAliasExpansion = (formatValue: (n: number) => string) =>
    formatRollout(
      [
        'k0: &k0 {a: b}',
        ...Array.from({ length: 60 }, (_, n) => `k${n + 1}: &k${n + 1} ${formatValue(n)}`),
      ].join('\n'),
    );
  it.each([
    [
      'an unknown field',
      formatRollout('stages:\n- name: a\n  aproval: true'),
      /r\.yaml:9: spec\.stages\[0\]\.aproval: .*"approval"/,
    ],
    ['an unknown kind', formatResource('Rolout', 'a: b'), /r\.yaml:2: .*"Rollout"/],
    ['a manifest', 'apiVersion: v1\nkind: ConfigMap', /r\.yaml:2: .*no kind "ConfigMap"; a resource has/],
    [
      'a selector with no value',
      formatRollout('clusterSelector:'),
      /r\.yaml:7: clusterSelector has no value/,
    ],
    ['a selector that is a tag', formatRollout('clusterSelector: !legacy'), /r\.yaml:7: .*quotes/],
    ['a glob that is an alias', formatProduct('files: [*.yaml]'), /r\.yaml:6: .*quotes/],
    ['a bare placeholder', formatRollout('assumeVersion: {{version}}'), /r\.yaml:7: .*quotes/],
    ['a repeated field', formatRollout('to: 1.11'), /r\.yaml:7: to is given twice/],
    [
      'a repeated resource',
      `${formatRollout()}---\n${formatRollout()}`,
      /r\.yaml:9: Rollout a is also at .*r\.yaml:1/,
    ],
    ['a tab', `${formatRollout()}\tcanary: false`, /r\.yaml:8: .*tab/],
    ['a no-break space after a key', formatRollout().replace(': ', ':\u00a0'), /r\.yaml:1: .*no-break space/],
    [
      'no-break spaces as indentation',
      formatRollout().replaceAll('  ', '\u00a0\u00a0'),
      /r\.yaml:7: .*no-break space/,
    ],
    ['a Markdown fence', `\`\`\`yaml\n${formatRollout()}\`\`\``, /r\.yaml:1: .*fence/],
    ['UTF-16', Buffer.from(`\ufeff${formatRollout()}`, 'utf16le'), /Save it as UTF-8/],
    ['no resource', '# nothing\n', /no resource/],
    [
      'a resource over the size limit',
      formatRollout(`# ${'x'.repeat(LIMITS.resourceBytes)}`),
      /larger than 4 MiB/,
    ],
    ['a file of too many values', formatRollout(`stages: [${'a,'.repeat(600_000)}]`), /Split it/],
    ['exponential alias expansion', buildAliasExpansion((n) => `[*k${n}, *k${n}]`), /larger than 4 MiB/],
    [
      'exponential merge expansion',
      buildAliasExpansion((n) => `{<<: [*k${n}, *k${n}]}`),
      /larger than 4 MiB/,
    ],
    ['a recursive alias', formatRollout('stages: &s [*s]'), /200 levels/],
    ['deep nesting', formatRollout(`stages: ${'['.repeat(5000)}${']'.repeat(5000)}`), /200 levels/],
  ])('refuses %s', async (_title, text, message) => {
    await expect(readResources(text)).rejects.toThrow(message);
  });

  it('reports the errors of every resource at once', async () => {
    await expect(
      readResources(`${formatRollout('canry: true')}---\n${formatRollout('hopTimeout: 5', 'b')}`),
    ).rejects.toThrow(/:7: spec.canry.*\n.*:15: spec.hopTimeout/);
  });
});

describe('kubeconfigs', () => {
  const kubeconfig = `
    current-context: other
    contexts:
    - {name: 1.10, context: {cluster: c, user: u}}
    - {name: other, context: {cluster: c, user: other}}
    clusters:
    - {name: c, cluster: {server: "https://127.0.0.1:1", certificate-authority: pki/ca.crt, extensions: null}}
    users:
    - {name: u, user: {client-certificate: pki/ca.crt, client-key: pki/key, tokenFile: token}}
    - {name: other, user: {token: other-secret, client-key: missing.key}}`;
  const formatCluster = (extraLines = '') =>
    formatResource('Cluster', `kubeconfig: kube/config\n${extraLines}`);

  it('sends one context, with its files inlined, and reads no file of another context', async () => {
    const { cert, key } = await createCertificate(['localhost']);
    const files = {
      'kube/config': kubeconfig,
      'kube/pki/ca.crt': cert,
      'kube/pki/key': key,
      'kube/token': 'abc\r\n',
    };
    const [{ spec }] = await readResources(formatCluster('context: 1.10'), files);
    const encodeBase64 = (text: string) => Buffer.from(text).toString('base64');
    expect(JSON.parse(spec.kubeconfig)).toMatchObject({
      'current-context': '1.10',
      clusters: [{ cluster: { 'certificate-authority-data': encodeBase64(cert) } }],
      users: [
        {
          user: {
            token: 'abc',
            'client-certificate-data': encodeBase64(cert),
            'client-key-data': encodeBase64(key),
          },
        },
      ],
    });
    expect(spec.kubeconfig).not.toContain('other');
  });

  it.each([
    ['a file that is missing', kubeconfig, '', /r\.yaml:5: Cannot read .*kube\/pki\/ca\.crt/],
    ['a context that is missing', kubeconfig, 'context: othr', /r\.yaml:5: .*Use "other"/],
    ['two kubeconfigs in one file', `${kubeconfig}\n---\n${kubeconfig}`, '', /second YAML document/],
    ['another kind of file', 'kind: Secret', '', /is not a kubeconfig/],
  ])('refuses %s', async (_title, text, extraLines, message) => {
    await expect(readResources(formatCluster(extraLines), { 'kube/config': text })).rejects.toThrow(message);
  });

  it.each(['token: "s3cret\\q"', 'token: |s3cret', 'token: *s3cret', 'token: !s3cret'])(
    'never quotes %s',
    async (line) => {
      const inline = formatResource('Cluster', `kubeconfig: |\n  clusters: []\n  ${line}`);
      const error = await readResources(inline).catch((thrown) => thrown);
      expect(error.message).toMatch(/the kubeconfig:2/);
      expect(error.message).not.toContain('s3cret');
    },
  );
});

describe('directories', () => {
  it('skips kubeconfigs and patches, and sorts resources in apply order', async () => {
    const loaded = await resources(
      createDirectory({
        'a.yaml': formatRollout(),
        'b-patch.yaml': '- {op: remove, path: /spec/replicas}',
        'c.YML': formatProduct('patches: [{path: b-patch.yaml}]'),
        'd.yaml': formatResource('Window', 'freeze: true'),
        'eu.yaml': 'apiVersion: v1\nkind: Config',
        'README.md': 'text',
        ...RELEASE,
      }),
    );
    expect(loaded.map(({ kind }) => kind)).toEqual(['Window', 'Product', 'Rollout']);
    expect(loaded[1].spec.patches).toEqual([{ patch: '- {op: remove, path: /spec/replicas}' }]);
  });

  it('finds releases by their names, and warns of other directories', async () => {
    const root = createDirectory({
      'p.yaml': formatProduct(),
      ...RELEASE,
      'releases/1.10.0/a': '',
      'releases/v1.2/a': '',
      'releases/tags.txt': '',
    });
    symlinkSync('v1.0.0', join(root, 'releases/v1.0.1'));
    const { resources, content } = await loadResources([root]);
    const { releases } = (resources[0]!.resource as any).spec.source;
    expect(Object.keys(releases)).toEqual(['v1.0.0', 'v1.0.1', '1.10.0']);
    expect(releases['v1.0.1']).toBe(releases['v1.0.0']);
    expect(content.warnings).toEqual([expect.stringMatching(/left out: v1\.2$/)]);
  });

  it('refuses two directories for one version', async () => {
    await expect(readResources(formatProduct(), { ...RELEASE, 'releases/1.0.0/a': '' })).rejects.toThrow(
      'the same version',
    );
  });

  it('packs symlinks within a release, and omits VCS and OS metadata', async () => {
    const root = createDirectory({
      'base/a.yaml': 'a',
      '.env': 'b',
      '.git/HEAD': '',
      '.DS_Store': '',
      'base/._a.yaml': '',
    });
    symlinkSync('base', join(root, 'alias'));
    const { files } = await unpackRelease(await packDirectory(root).bundle());
    expect([...files.keys()]).toEqual(['.env', 'alias/a.yaml', 'base/a.yaml']);
  });

  it.each(['../../private', '../..', '.', '..'])('refuses a link to %s', (target) => {
    const root = createDirectory({ private: 'secret', 'v1/base/a.yaml': 'a' });
    symlinkSync(target, join(root, 'v1/base/link'));
    expect(() => packDirectory(join(root, 'v1'))).toThrow(/base\/link is a link/);
  });

  it('refuses a release over the size limit', () => {
    const root = createDirectory({ big: '' });
    truncateSync(join(root, 'big'), 100 * LIMITS.releaseBytes);
    expect(() => packDirectory(root)).toThrow('128 MiB');
  });
});
