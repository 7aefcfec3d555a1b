import { describe, expect, it, vi } from 'vitest';
import { packRelease } from '#model';
import { bindHop, getDisplayName } from '#objects';
import { ReleaseRenderer } from '#releases';

const buildConfigMap = (name, rest = '') =>
  `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\n${rest}`;
const buildDeployment = (...images) => `apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  replicas: {{replicas}}
  template:
    spec:
      containers: ${JSON.stringify(images.map((image, index) => ({ name: `c${index}`, image })))}
`;

function createRelease(files, fields = {}) {
  const { digest, bundle } = packRelease(
    new Map(Object.entries(files).map(([path, text]) => [path, Buffer.from(text)])),
  );
  const load = vi.fn(bundle);
  const releases = new ReleaseRenderer(load);
  const part = {
    name: 'main',
    source: { directory: './app', releases: { 'v1.2.0': digest } },
    requires: [],
    maxSkew: 1,
    ...fields,
  };
  const render = (labels = {}, version = 'v1.2.0') => releases.render({ part, version, labels });
  return {
    releases,
    part,
    load,
    render,
    names: async () => (await render()).map(({ object }) => getDisplayName(object)),
  };
}
const bindTemplates = (next, variables = {}, live = []) =>
  bindHop({ base: [], next, live, variables, defaults: {} });

describe('files', () => {
  const files = {
    'a.yaml': buildConfigMap('a'),
    'more/b.yml': buildConfigMap('b'),
    'more/c.yaml': buildConfigMap('c'),
    'values.yaml': 'replicas: 1',
    'more/README.md': '# No',
    '.ci/x.yaml': buildConfigMap('x'),
  };

  it.each([
    [undefined, 'a b c'],
    [['./more/*'], 'b c'],
    [['more/', '!**/c.yaml'], 'b'],
    [['more/c.yaml', 'a.*', 'later.yaml'], 'c a'],
  ])('%j selects %s', async (globs, names) => {
    expect(await createRelease(files, { files: globs }).names()).toEqual(
      names.split(' ').map((name) => `ConfigMap/${name}`),
    );
  });

  it('omits objects that match `ignore`', async () => {
    expect(
      await createRelease(files, { ignore: ['ConfigMap/b', '*/tools/c'], namespace: 'tools' }).names(),
    ).toEqual(['ConfigMap/a']);
  });

  it('with a variable keeps each live object in its own variant', async () => {
    const buildVariant = (name, channel) => buildConfigMap(name, `  labels: {channel: ${channel}}`);
    const templates = await createRelease(
      Object.fromEntries(
        ['stable/a', 'stable/new', 'beta/a', 'beta/new', 'beta/extra', 'beta/more'].map((path) => [
          `${path}.yaml`,
          buildVariant(...path.split('/').reverse()),
        ]),
      ),
      { files: ['{{channel}}/*.yaml'] },
    ).render();
    const live = (name, channel) => ({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name, labels: { channel } },
    });
    const listSelected = (...args) =>
      bindTemplates(templates, ...args)
        .next.map(({ metadata }) => `${metadata.labels.channel}/${metadata.name}`)
        .sort();
    expect(listSelected({}, [live('a', 'stable'), live('extra', 'beta')])).toEqual([
      'beta/extra',
      'stable/a',
      'stable/new',
    ]);
    expect(listSelected({ channel: 'beta' }, [live('a', 'stable')])).toEqual([
      'beta/a',
      'beta/extra',
      'beta/more',
      'beta/new',
    ]);
    expect(() => listSelected({})).toThrow(/needs the variable "channel".*beta, stable/);
  });

  it.each([
    [
      { 'a.yaml': buildConfigMap('a') },
      { files: ['b.yaml'] },
      /Release v1\.2\.0: `files` \(b\.yaml\) matches no file\. The release has a\.yaml/,
    ],
    [{ 'README.md': 'x' }, {}, /contains no Kubernetes object/],
    [
      { 'a.yaml': buildConfigMap('a'), 'b.yaml': buildConfigMap('a', 'data: {}') },
      {},
      /ConfigMap\/a has conflicting definitions in a\.yaml and in b\.yaml/,
    ],
    [{ 'a.yaml': buildConfigMap('a').replace('kind', 'knd') }, {}, /a\.yaml: the object has no kind/],
    [{ 'a.yaml': Buffer.from(`\uFEFF${buildConfigMap('a')}`, 'utf16le') }, {}, /a\.yaml is not UTF-8/],
    [
      { 'a.yaml': Array.from({ length: 20_001 }, (_, n) => buildConfigMap(`m${n}`)).join('---\n') },
      {},
      /more than 20,000 objects/,
    ],
    [{ 'a.yaml': buildConfigMap('a') }, { oldest: 'v2.0.0' }, /older than v2\.0\.0/],
    [{ 'a.yaml': buildConfigMap('a') }, { kustomize: 'config' }, /matches no directory with a kustomization/],
  ])('refuses bad release %#', async (content, fields, message) => {
    await expect(createRelease(content, fields).render()).rejects.toMatchObject({
      refusal: { message: expect.stringMatching(message) },
    });
  });
});

describe('images', () => {
  const renderImages = async (images, fields) => {
    const [{ object, versioned }] = await createRelease(
      { 'a.yaml': buildDeployment(...images) },
      fields,
    ).render();
    return [versioned, object.spec.template.spec.containers.map(({ image }) => image)];
  };

  it("are by default those tagged with the release's version", async () => {
    expect(await renderImages(['app:1.2.0@sha256:ab', 'redis:7.0.0'])).toEqual([
      ['c0'],
      ['app:1.2.0@sha256:ab', 'redis:7.0.0'],
    ]);
  });

  it.each([
    ['1.1.0', '1.2.0'],
    ['v1.1.0', 'v1.2.0'],
    ['latest', 'v1.2.0'],
  ])('follow the format of a live tag %s', async (running, expected) => {
    const templates = await createRelease(
      { 'a.yaml': buildDeployment('app:latest') },
      { images: ['app'] },
    ).render();
    const live = structuredClone(templates[0].object);
    live.spec.template.spec.containers[0].image = `app:${running}`;
    const { next } = bindHop({ base: templates, next: templates, live: [live], variables: {}, defaults: {} });
    expect(next[0].spec.template.spec.containers[0].image).toBe(`app:${expected}`);
  });

  it('get the version as their tag, and lose a stale digest', async () => {
    const images = ['docker.io/team/*'];
    expect(await renderImages(['team/app:latest@sha256:ab', 'redis'], { images })).toEqual([
      ['c0'],
      ['team/app:v1.2.0', 'redis'],
    ]);
    expect(await renderImages(['team/app:1.0.0'], { images })).toEqual([['c0'], ['team/app:1.2.0']]);
  });
});

describe('kustomize', () => {
  const files = {
    'base/kustomization.yaml':
      'resources: [app.yaml]\nconfigMapGenerator:\n- name: alerts\n  files: [text=alert.txt]\n  literals:\n  - legend={{pod}}',
    'base/app.yaml': buildDeployment('app:v1.2.0'),
    'base/alert.txt': '{{pod}} is down',
    'prod/kustomization.yaml': 'namespace: {{ns}}\nresources: [../base]\npatches:\n- path: patch.yaml',
    'prod/patch.yaml':
      'apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: app}\nspec:\n  minReadySeconds: {{wait}}',
  };

  it('preserves placeholders, and does not change generated content', async () => {
    const [config, app] = bindTemplates(await createRelease(files, { kustomize: 'pr*' }).render(), {
      ns: 'tools',
      replicas: '2',
      wait: '5',
      pod: '{{pod}}',
    }).next;
    expect(app).toMatchObject({
      metadata: { namespace: 'tools' },
      spec: { replicas: 2, minReadySeconds: 5 },
    });
    expect(config.data).toEqual({ text: '{{pod}} is down', legend: '{{pod}}' });
  });

  it('is the default where the release has a kustomization', async () => {
    expect(
      await createRelease({
        'kustomization.yaml': 'resources: [a.yaml]',
        'a.yaml': buildConfigMap('a'),
        'b.yaml': buildConfigMap('b'),
      }).names(),
    ).toEqual(['ConfigMap/a']);
  });

  it('adds to files, which may match nothing', async () => {
    const content = {
      'k/kustomization.yaml': 'resources: [a.yaml]',
      'k/a.yaml': buildConfigMap('a'),
      'b.yaml': buildConfigMap('b'),
    };
    expect(await createRelease(content, { kustomize: 'k', files: ['b.yaml'] }).names()).toHaveLength(2);
    expect(await createRelease(content, { kustomize: 'k', files: ['later.yaml'] }).names()).toHaveLength(1);
  });

  it("reports kustomize's error message", async () => {
    await expect(createRelease({ 'kustomization.yaml': 'resorces: []' }).render()).rejects.toThrow(
      /kustomize failed: .*resorces/,
    );
  });

  it('names the missing executables, and does not cache that error', async () => {
    const { render } = createRelease(files, { kustomize: 'prod' });
    vi.stubEnv('PATH', '');
    await expect(render().finally(vi.unstubAllEnvs)).rejects.toThrow(/neither kustomize nor kubectl/);
    expect(await render()).toHaveLength(2);
  });
});

describe('patches', () => {
  const files = {
    'a.yaml': buildDeployment('app:v1.2.0', 'redis:7'),
    'b.yaml': buildConfigMap('b-{{id}}', 'data: {big: "yes"}\nlimit: 9007199254740993'),
  };
  const patches = [
    {
      patch:
        'apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: app}\nspec: {template: {spec: {containers: [{name: c1, workingDir: {{dir}}}]}}}',
      clusterSelector: 'env=prod',
    },
    {
      patch: '- {op: add, path: /data/extra, value: "1"}',
      target: { kind: 'ConfigMap', name: 'b-{{id}}' },
      versionRange: '>=1.2',
    },
    { patch: 'spec: {paused: true}', target: { kind: 'Deployment' }, versionRange: '<1.2' },
    { patch: buildConfigMap('in-another-release', 'data: {}') },
  ];

  it('apply by cluster and version, and keep the object as it was published', async () => {
    const { render } = createRelease(files, { patches });
    const variables = { replicas: '2', dir: '/tmp', id: 'x' };
    const { next, unpatched } = bindTemplates(await render({ env: 'prod' }), variables);
    expect(next[0].spec.template.spec.containers).toContainEqual({
      name: 'c1',
      image: 'redis:7',
      workingDir: '/tmp',
    });
    expect(next[0].spec).toEqual({ replicas: 2, template: expect.anything() });
    expect(next[1]).toEqual({ ...unpatched(next[1]), data: { big: 'yes', extra: '1' } });
    expect(unpatched(next[0])).toEqual(bindTemplates(await render(), variables).next[0]);
  });

  it('need a target if they name no object', async () => {
    await expect(createRelease(files, { patches: [{ patch: 'spec: {}' }] }).render()).rejects.toThrow(
      /patches\[0\] must be/,
    );
  });
});

describe('the cache', () => {
  it('loads a release once, and returns the same frozen objects', async () => {
    const { releases, part, load, render } = createRelease({ 'a.yaml': buildConfigMap('a') });
    await releases.prerender({
      name: 'app',
      skip: [],
      stops: [],
      variables: {},
      defaults: {},
      parts: [part],
    });
    expect(load).toHaveBeenCalledOnce();
    const [first, second] = await Promise.all([render({ a: 'b' }), render()]);
    expect(first).toBe(second);
    expect(Object.isFrozen(first[0].object.metadata)).toBe(true);
    expect(load).toHaveBeenCalledOnce();
  });

  it('retries after a store error', async () => {
    const { load, render } = createRelease({ 'a.yaml': buildConfigMap('a') });
    load.mockRejectedValueOnce(new Error('connection lost'));
    await expect(render()).rejects.toThrow('connection lost');
    expect(await render()).toHaveLength(1);
  });
});
