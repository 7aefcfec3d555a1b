import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { diffObjects, mergeObject } from '#objects';

const RUNS = { seed: 20_270_105, numRuns: 400 };

// Few names and values, so that the three sides often touch the same thing.
const pick = fc.constantFrom;
const generatePartialRecord = (fields: Record<string, fc.Arbitrary<unknown>>) =>
  fc.record(fields, { requiredKeys: [], noNullPrototype: true });
const generateRecord = (fields: Record<string, fc.Arbitrary<unknown>>) =>
  fc.record(fields, { noNullPrototype: true });
const mergeArbitraries = (...parts: fc.Arbitrary<any>[]) =>
  fc.tuple(...parts).map((list) => Object.assign({}, ...list));
const generateNamedItems = (names: string[], item: fc.Arbitrary<any>) =>
  fc
    .shuffledSubarray(names, { minLength: 1 })
    .chain((chosen) => fc.tuple(...chosen.map((name) => item.map((rest) => ({ name, ...rest })))));
const labels = generatePartialRecord({ a: pick('1', '2'), 'b.io/c': pick('1', '2') }).filter(
  (map) => Object.keys(map).length > 0,
);

const flags = fc
  .tuple(
    pick('run', '/bin/run'),
    fc.shuffledSubarray([0, 1, 2, 3, 4]),
    fc.tuple(
      pick(['--v=1'], ['--v=2'], ['--v=3']),
      pick(['--port', '80'], ['--port', '81']),
      pick(['--quiet']),
      pick(['--gates=A=true'], ['--gates=A=false,B=true'], ['--gates=B=false,C=true']),
      pick(['--tag=a', '--tag=b'], ['--tag=b', '--tag=c']),
    ),
  )
  .map(([program, order, values]) => [program, ...order.flatMap((index) => values[index]!)]);

const container = mergeArbitraries(
  generateRecord({
    image: fc
      .tuple(pick('a.io/x', 'm.io:5000/x'), pick(':1', ':2', ':3', ':2@sha256:d'))
      .map((parts) => parts.join('')),
  }),
  fc.oneof(generateRecord({ command: flags }), generateRecord({ args: flags })),
  generatePartialRecord({
    env: generateNamedItems(
      ['A', 'B', 'C'],
      fc.oneof(
        generateRecord({ value: pick('1', '2', 'K=1,L=2', 'K=2') }),
        generateRecord({
          valueFrom: generateRecord({ secretKeyRef: generateRecord({ key: pick('k', 'l') }) }),
        }),
      ),
    ),
    ports: generateNamedItems(['web', 'metrics'], generateRecord({ hostIP: pick('::', '0.0.0.0') })).map(
      (ports) => ports.map((port) => ({ ...port, containerPort: port.name.length })),
    ),
    resources: generateRecord({
      limits: mergeArbitraries(
        generateRecord({ cpu: pick('1', '500m') }),
        generatePartialRecord({ memory: pick('1Gi', '2Gi') }),
      ),
    }),
    livenessProbe: mergeArbitraries(
      fc.oneof(
        generateRecord({ tcpSocket: generateRecord({ port: pick(1, 2) }) }),
        generateRecord({ httpGet: generateRecord({ port: pick(1, 2), path: pick('/a') }) }),
      ),
      generatePartialRecord({ periodSeconds: pick(3, 5) }),
    ),
    securityContext: generateRecord({ privileged: fc.boolean() }),
  }),
);

const deployment = generateRecord({
  apiVersion: pick('apps/v1'),
  kind: pick('Deployment'),
  metadata: mergeArbitraries(generateRecord({ name: pick('x') }), generatePartialRecord({ labels })),
  spec: mergeArbitraries(
    generatePartialRecord({
      replicas: pick(0, 2, 3),
      strategy: pick({ type: 'Recreate' }, { rollingUpdate: { maxSurge: 1 } }),
    }),
    generateRecord({
      template: generateRecord({
        spec: mergeArbitraries(
          generateRecord({
            containers: generateNamedItems(['app', 'sidecar'], container).filter((list) =>
              list.some(({ name }) => name === 'app'),
            ),
          }),
          generatePartialRecord({
            nodeSelector: labels,
            tolerations: fc.shuffledSubarray([{ key: 'a' }, { key: 'b', effect: 'NoSchedule' }], {
              minLength: 1,
            }),
            volumes: generateNamedItems(
              ['data', 'tls'],
              pick({ emptyDir: {} }, { secret: { secretName: 'a' } }, { secret: { secretName: 'b' } }),
            ),
          }),
        ),
      }),
    }),
  ),
});

const role = generateRecord({
  apiVersion: pick('rbac.authorization.k8s.io/v1'),
  kind: pick('ClusterRole'),
  metadata: generateRecord({ name: pick('x') }),
  rules: fc.array(
    generateRecord({
      apiGroups: pick(['']),
      resources: fc.subarray(['pods', 'nodes', 'events'], { minLength: 1 }),
      verbs: fc.subarray(['get', 'list'], { minLength: 1 }),
    }),
    { minLength: 1, maxLength: 3 },
  ),
});

const triples: fc.Arbitrary<any[]> = fc.oneof(
  { arbitrary: fc.tuple(deployment, deployment, deployment), weight: 4 },
  { arbitrary: fc.tuple(role, role, role), weight: 1 },
);
const winner = pick('release' as const, 'local' as const);

/** The defaults that an API server gives these Deployments. */
function applyServerDefaults(object: any) {
  const copy = structuredClone(object);
  Object.assign(copy.metadata, { uid: 'u', resourceVersion: '1' });
  if (copy.kind !== 'Deployment') return copy;
  copy.spec.replicas ??= 1;
  const strategy = (copy.spec.strategy = { type: 'RollingUpdate', ...copy.spec.strategy });
  if (strategy.type === 'RollingUpdate')
    strategy.rollingUpdate = { maxSurge: '25%', maxUnavailable: '25%', ...strategy.rollingUpdate };
  const pod = Object.assign(copy.spec.template.spec, { dnsPolicy: 'ClusterFirst', securityContext: {} });
  for (const { secret } of pod.volumes ?? []) if (secret) secret.defaultMode = 420;
  for (const item of pod.containers) {
    item.imagePullPolicy = 'IfNotPresent';
    item.resources ??= {};
    for (const port of item.ports ?? []) port.protocol = 'TCP';
    if (item.livenessProbe)
      item.livenessProbe = { periodSeconds: 10, timeoutSeconds: 1, ...item.livenessProbe };
    if (item.livenessProbe?.httpGet) item.livenessProbe.httpGet.scheme = 'HTTP';
  }
  return copy;
}

const assertMergeProperty = (check: (sides: any[], prefer: () => 'release' | 'local') => void) =>
  fc.assert(
    fc.property(triples, winner, (sides, side) => check(sides, () => side)),
    RUNS,
  );

test('without local changes, the result is the next release', () => {
  return assertMergeProperty(([base, next]) => {
    const { object, conflicts } = mergeObject({ base, next, live: applyServerDefaults(base) });
    expect(conflicts).toEqual([]);
    expect(applyServerDefaults(object)).toEqual(applyServerDefaults(next));
  });
});

test('without release changes, nothing is written', () => {
  return assertMergeProperty(([base, , live]) => {
    expect(mergeObject({ base, next: structuredClone(base), live: applyServerDefaults(live) })).toMatchObject(
      {
        changed: false,
        conflicts: [],
      },
    );
  });
});

test('an object that already matches the next release is not written', () => {
  return assertMergeProperty(([base, next]) => {
    expect(mergeObject({ base, next, live: applyServerDefaults(next) })).toMatchObject({
      changed: false,
      conflicts: [],
    });
  });
});

test('merging twice changes nothing', () => {
  return assertMergeProperty(([base, next, live], prefer) => {
    const once = applyServerDefaults(
      mergeObject({ base, next, live: applyServerDefaults(live) }, { prefer }).object,
    );
    expect(applyServerDefaults(mergeObject({ base, next, live: once }, { prefer }).object)).toEqual(once);
  });
});

test('rollback restores the original, whether or not the change was made', () => {
  return assertMergeProperty(([base, next, live], prefer) => {
    const start = applyServerDefaults(live);
    const { object } = mergeObject({ base, next, live: start }, { prefer });
    for (const now of [applyServerDefaults(object), start]) {
      expect(
        applyServerDefaults(mergeObject({ base: object, next: start, live: now }, { force: true }).object),
      ).toEqual(start);
    }
  });
});

test('a merge changes only what the release changed, and does not mutate its inputs', () => {
  return assertMergeProperty(([base, next, live]) => {
    const inputs = { base, next, live: applyServerDefaults(live) };
    const untouched = structuredClone(inputs);
    const { object } = mergeObject(inputs);
    expect(inputs).toEqual(untouched);
    const byRelease = diffObjects(base, next).map(({ path }) => path);
    // A repeated flag is named with its value.
    const getPathPrefix = (path: string) => path.replace(/(--tag)=\w/, '$1');
    const isRelatedPath = (a: string, b: string) =>
      getPathPrefix(a).startsWith(getPathPrefix(b)) || getPathPrefix(b).startsWith(getPathPrefix(a));
    const unexplained = diffObjects(inputs.live, object).filter(
      ({ path }) => !byRelease.some((other) => isRelatedPath(path, other)),
    );
    expect(unexplained).toEqual([]);
  });
});
