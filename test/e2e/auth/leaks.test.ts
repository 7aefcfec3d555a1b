import { mkdir, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, expect, it } from 'vitest';
import {
  installSample,
  listen,
  getCommandOutput,
  startCluster,
  startValkey,
  writeSampleProduct,
} from '#sandbox';
import { startHub } from '#test';

/** Every confidential value of this file contains it. */
const CANARY = 'zq7canary';
/** Also matches the canary's base64 at each of the three alignments. */
const LEAK = /.{0,120}(?:zq7canary|enE3Y2FuYXJ5|pxN2NhbmFye|6cTdjYW5hcn).{0,40}/gi;

let hub, cluster, valkey, server, origin, viewerToken;
const webhookBodies: string[] = [];

beforeAll(async () => {
  server = createServer(async (request, response) => {
    if (request.method === 'POST') webhookBodies.push(await text(request));
    response.writeHead(request.method === 'POST' ? 204 : 403).end();
  });
  origin = `http://127.0.0.1:${await listen(server)}`;
  valkey = await startValkey(['--rdbcompression', 'no']);
  [hub, cluster] = await Promise.all([
    startHub({ redis: valkey.url, env: { FLEETSTEP_LOG_LEVEL: 'debug' } }),
    startCluster({ name: 'solo', nodes: 1 }),
  ]);
  const variables = {
    tier: `${CANARY} not a label!`,
    db: `${CANARY}-db`,
    replicas: '1',
    namespace: 'beacon',
  };
  [{ token: viewerToken }] = await Promise.all([
    hub.json('token create viewer --role viewer'),
    hub.ok(['notification', 'add', 'hook', '--url', `${origin}/hook/${CANARY}?key=${CANARY}`]),
    hub.apply({
      kind: 'Cluster',
      metadata: { name: 'solo' },
      spec: { kubeconfig: cluster.kubeconfigPath(), variables },
    }),
    installSample(cluster, 'v1.1.0'),
  ]);
});
afterAll(async () => {
  server?.close();
  await Promise.all([hub?.stop(), cluster?.stop()]);
  await valkey?.stop();
});

/** Runs the CLI as the admin, who is shown the most, and fails if the output has a canary. */
async function runCheckingLeaks(command: string) {
  const { stdout, stderr } = await hub.run(command);
  expect((stdout + stderr).match(LEAK)).toBeNull();
  return stdout + stderr;
}

/** Applies a Product whose v1.2.0 has `editTarget` applied to its API Deployment. */
async function applySample(name: string, editTarget, spec = {}) {
  const edit = (objects, version) =>
    version === 'v1.2.0' && editTarget(objects.find(({ metadata }) => metadata.name === 'beacon-api'));
  await hub.ok([
    'apply',
    '-f',
    await writeSampleProduct(hub.directory, ['v1.1.0', 'v1.2.0'], { name, edit, spec }),
  ]);
}

async function runRollout(product: string, to: string) {
  await hub.apply({ kind: 'Rollout', metadata: { name: product }, spec: { product, to, hopTimeout: '3s' } });
  await runCheckingLeaks(`rollout wait ${product}`);
  return JSON.parse(await runCheckingLeaks(`get rollout ${product} -o json`)).status;
}

it('a variable that the API server rejects is hidden, and the field and the rule are named', async () => {
  await applySample('rejected', ({ metadata }) => (metadata.labels = { tier: '{{tier}}' }));
  const { reason } = await runRollout('rejected', '1.2');
  expect(reason).toMatch(/Deployment\/beacon\/beacon-api.*labels: Invalid value: \(hidden\): a valid label/);
});

it("a variable that an admission policy quotes is hidden, and the policy's other words are kept", async () => {
  const policy = { apiVersion: 'admissionregistration.k8s.io/v1', metadata: { name: 'quote' } };
  const resourceRules = [
    { apiGroups: ['apps'], apiVersions: ['v1'], operations: ['UPDATE'], resources: ['deployments'] },
  ];
  const validation = {
    expression: '!object.metadata.?annotations.?owner.hasValue()',
    messageExpression: "'no owner such as ' + object.metadata.annotations.owner",
  };
  await cluster.apply(
    [
      {
        ...policy,
        kind: 'ValidatingAdmissionPolicy',
        spec: { matchConstraints: { resourceRules }, validations: [validation] },
      },
      {
        ...policy,
        kind: 'ValidatingAdmissionPolicyBinding',
        spec: { policyName: 'quote', validationActions: ['Deny'] },
      },
    ]
      .map((object) => JSON.stringify(object))
      .join('\n---\n'),
  );
  await applySample('denied', ({ metadata }) => (metadata.annotations = { owner: '{{db}}' }));
  await expect
    .poll(() => runCheckingLeaks('plan denied --to 1.2 -o json'))
    .toContain('no owner such as (hidden)');
});

it('a diff hides variables and credentials, and shows the other changes', async () => {
  await applySample('diffed', ({ spec }) => {
    spec.template.spec.containers[0].env = [
      { name: 'DB_PASSWORD', value: '{{db}}' },
      { name: 'TARGET', value: 'db={{db}}' },
      { name: 'API_TOKEN', value: `${CANARY}-literal` },
    ];
  });
  expect(await runCheckingLeaks('plan diffed --to 1.2 --diff')).toMatch(
    /api:v1\.2\.0[^]*DB_PASSWORD|DB_PASSWORD[^]*api:v1\.2\.0/,
  );
});

it("a pod's log is shown without the data of a Secret that the pod reads", async () => {
  const value = `${CANARY}-logged`;
  await cluster.kubectl([
    'create',
    'secret',
    'generic',
    'login',
    '-n',
    'beacon',
    `--from-literal=value=${value}`,
  ]);
  // The sandbox's containers log their image.
  await applySample('crashing', ({ spec }) =>
    Object.assign(spec.template.spec.containers[0], {
      image: `example.com/crash-loop/${value}:v1.2.0`,
      envFrom: [{ secretRef: { name: 'login' } }],
    }),
  );
  const { clusters } = await runRollout('crashing', '1.2');
  expect(clusters[0].detail).toContain('starting example.com/crash-loop/(hidden):v1.2.0');
});

it("a failed Helm hop is reported without its Secret's stringData", async () => {
  const secret = (name: string, annotations: string, data: string) =>
    `apiVersion: v1\nkind: Secret\nmetadata: {name: ${name}, annotations: ${annotations}}\nstringData: ${data}\n`;
  const files = {
    '1.0.0/Chart.yaml': 'apiVersion: v2\nname: shop\nversion: 1.0.0\n',
    '1.0.0/templates/login.yaml': secret('login', '{}', '{a: "{{ .Values.given }}"}'),
    '1.1.0/Chart.yaml': 'apiVersion: v2\nname: shop\nversion: 1.1.0\n',
    '1.1.0/templates/login.yaml': secret('login', '{}', '{a: "{{ .Values.given }}"}'),
    // A hook is not dry-run, so the API server first sees this one in the hop.
    '1.1.0/templates/hook.yaml': secret(
      'hook',
      '{helm.sh/hook: pre-upgrade}',
      `{a: ["{{ .Values.given }}", "{{ .Values.own }}", "${CANARY}-{{ randAlphaNum 8 }}"]}`,
    ),
  };
  for (const [path, content] of Object.entries(files)) {
    await mkdir(dirname(join(hub.directory, 'shop', path)), { recursive: true });
    await writeFile(join(hub.directory, 'shop', path), content);
  }
  const env = { PATH: process.env.PATH, HOME: hub.directory, KUBECONFIG: cluster.kubeconfigPath('sandbox') };
  await getCommandOutput(
    'helm',
    ['install', 'shop', join(hub.directory, 'shop/1.0.0'), '--set', `given=${CANARY}-given`],
    { env },
  );
  const spec = {
    source: { directory: join(hub.directory, 'shop') },
    helm: { values: { own: `${CANARY}-own` } },
  };
  await hub.apply({ kind: 'Product', metadata: { name: 'shop' }, spec });
  const { clusters } = await runRollout('shop', '1.1');
  expect(clusters[0].detail).toMatch(/stringData.*\(hidden\)/);
});

it('the credentials in the URLs of checks, sources and channels are hidden', async () => {
  const checks = [{ name: 'up', http: { url: `${origin}/up?sig=${CANARY}` } }];
  await applySample('checked', () => {}, { checks });
  expect((await runRollout('checked', '1.2')).reason).toContain('/up?sig=(hidden) returned HTTP 403');
  const source = { url: `${origin}/{version}/install.yaml?private_token=${CANARY}` };
  const versions = { channel: `${origin}/channels?access=${CANARY}` };
  await hub.apply({ kind: 'Product', metadata: { name: 'private' }, spec: { source, versions } });
  expect((await runRollout('private', '1.2')).reason).toContain('returned HTTP 403');
});

it("no canary is in a viewer's responses, the log, the webhooks, the Events or Redis", async () => {
  const fetchText = async (path: string, token = viewerToken) =>
    (await fetch(`${hub.url}${path}`, { headers: { authorization: `Bearer ${token}` } })).text();
  const { items: rollouts } = JSON.parse(await fetchText('/api/v1/rollouts'));
  const paths = [
    'clusters',
    'products',
    'rollouts',
    'fleet',
    'versions',
    'operators',
    ...rollouts.flatMap(({ metadata: { name }, status }) => [
      `products/${name}`,
      `products/${name}/releases`,
      `rollouts/${name}/clusters`,
      `rollouts/${name}/events`,
      `plans/${status.plan}`,
    ]),
  ];
  const responses = await Promise.all(paths.map((path) => fetchText(`/api/v1/${path}`)));
  expect(responses.join()).toContain('install.yaml?private_token=(hidden)');
  await expect.poll(() => webhookBodies.join()).toContain('"name":"private"');

  const redis = new Redis(valkey.url);
  const dumps = await Promise.all((await redis.keys('*')).map((key) => redis.dumpBuffer(key)));
  redis.disconnect();
  const dump = dumps.map((buffer) => buffer?.toString('latin1')).join('\n');
  expect(dump).toContain('Invalid value: (hidden)');

  const { items: events } = await cluster.api.get('/api/v1/events');
  const leaks = Object.entries({
    responses: responses.join('\n'),
    audit: await fetchText('/api/v1/audit', hub.token),
    metrics: await fetchText('/metrics'),
    log: hub.process().output(),
    webhooks: webhookBodies.join('\n'),
    events: JSON.stringify(events.filter(({ source }) => source?.component === 'fleetstep')),
    dump,
  }).flatMap(([source, content]) => content.match(LEAK)?.map((match) => `${source}: ${match}`) ?? []);
  expect(leaks).toEqual([]);
});
