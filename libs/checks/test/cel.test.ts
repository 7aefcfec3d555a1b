import { afterAll, expect, test } from 'vitest';
import { createKubeClient, UnreachableError } from '#kube';
import { startCluster } from '#sandbox';
import { runSingleCheck, SECRET } from './support.js';

const cluster = await startCluster({ name: 'checks', controllers: false });
const admin = createKubeClient(await cluster.kubeconfig());
const restricted = createKubeClient(await cluster.kubeconfig('restricted'));
afterAll(() => Promise.all([admin.close(), restricted.close(), cluster.stop()]));

const createObject = (plural, name, fields) =>
  cluster.api.create(`/api/v1/namespaces/default/${plural}`, {
    metadata: { name, labels: { region: name } },
    ...fields,
  });
await createObject('services', 'eu', { spec: { ports: [{ port: 80 }] } });
await createObject('services', 'us', { spec: { ports: [{ port: 443 }] } });
await createObject('secrets', 'login', { stringData: { password: SECRET } });

const runCelCheck = (expression, fields = {}, { reader } = admin) =>
  runSingleCheck(
    {
      cel: {
        apiVersion: 'v1',
        kind: 'Service',
        namespace: 'default',
        labelSelector: 'region',
        expression,
        ...fields,
      },
    },
    { reader },
  );

test.each([
  ['object.spec.ports.all(p, p.port + 1 > 80)', {}, 'passed'],
  ['object.spec.ports[0].port == 80', {}, 'Check c failed: the expression is false for Service/default/us.'],
  ['object.spec.ports[0].port == 80', { name: '{{cluster.labels.region}}' }, 'passed'],
  [
    'object.metadata.name == cluster.labels.region',
    { labelSelector: 'region={{cluster.labels.region}}' },
    'passed',
  ],
  ['object.?status.?ready.orValue(version) == "v1.2.3+k3s1" && !has(object.spec.nope)', {}, 'passed'],
  ['objects.filter(s, s.spec.ports[0].port == 443).size() * 2 == size(objects)', {}, 'passed'],
  ['size(objects) > 2', {}, 'failed: the expression is false for the 2 found'],
  ['object.status.ready', {}, 'evaluated: in Service/default/eu, there is no field "ready"'],
  ['object.metadata.name', {}, 'other than true or false'],
  ['true', { name: 'absent' }, 'evaluated: no Service was found'],
  ['objects.all(s, false)', { namespace: 'absent' }, 'evaluated: no Service was found'],
  ['size(objects) == 0', { name: 'absent', allowEmpty: true }, 'passed'],
  ['true', { kind: 'Servise', allowEmpty: true }, 'does not serve Servise in v1'],
])('%s with %j: %s', async (expression, fields, expected) => {
  expect(await runCelCheck(expression, fields)).toContain(expected);
});

test('a reason never quotes a Secret', async () => {
  const reason = await runCelCheck('object.data[object.data.password] == ""', { kind: 'Secret' });
  expect(reason).toContain('could not be evaluated: in Secret/default/login');
  expect(reason).not.toContain(btoa(SECRET));
});

test('objects on later pages are evaluated', async () => {
  for (let batch = 0; batch < 11; batch++) {
    await Promise.all(
      Array.from({ length: 50 }, (_, index) => createObject('configmaps', `n${1000 + batch * 50 + index}`)),
    );
  }
  expect(await runCelCheck('object.metadata.name != "n1549"', { kind: 'ConfigMap' })).toContain(
    'false for ConfigMap/default/n1549',
  );
  expect(await runCelCheck('size(objects) == 550', { kind: 'ConfigMap' })).toBe('passed');
});

test('a check without list permission does not pass', async () => {
  expect(await runCelCheck('true', { allowEmpty: true }, restricted)).toContain('may not list Service');
});

test('an unreachable cluster throws UnreachableError instead of failing the check', async () => {
  await cluster.stopApiServer();
  await expect(runCelCheck('true')).rejects.toThrow(UnreachableError);
});
