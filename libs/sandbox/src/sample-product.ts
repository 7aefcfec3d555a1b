import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import semver from 'semver';
import { stringify } from 'yaml';
import type { Json } from './api-client.js';
import type { SandboxCluster } from './cluster.js';

/** Beacon is an invented product for the demo and the tests. This is also its namespace. */
const NAME = 'beacon';
const GROUP = 'beacon.example.com';

/** Changes a release's objects in place, to make a release that is broken or special. */
export type SampleEdit = (objects: Json[], version: string) => void;

function buildCrd(kind: string, fields: string[]): Json {
  const plural = `${kind.toLowerCase()}s`;
  const spec = {
    type: 'object',
    properties: Object.fromEntries(fields.map((field) => [field, { type: 'string' }])),
  };
  const schema = { openAPIV3Schema: { type: 'object', properties: { spec } } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${GROUP}` },
    spec: {
      group: GROUP,
      scope: 'Namespaced',
      names: { kind, plural },
      versions: [{ name: 'v1', served: true, storage: true, schema }],
    },
  };
}

function buildNamespacedObject(apiVersion: string, kind: string, name: string, rest: object = {}): Json {
  return { apiVersion, kind, metadata: { name, namespace: NAME }, ...rest };
}

function buildDeployment(component: string, version: string, args: string[]): Json {
  const labels = { app: `${NAME}-${component}` };
  const containers = [{ name: component, image: `example.com/${NAME}/${component}:${version}`, args }];
  const template = { metadata: { labels }, spec: { serviceAccountName: NAME, containers } };
  return buildNamespacedObject('apps/v1', 'Deployment', labels.app, {
    spec: { replicas: 1, selector: { matchLabels: labels }, template },
  });
}

/**
 * Every minor adds a field to the Signal CRD. 1.2 drops a flag and a ConfigMap; 1.3 adds a flag, a CRD and
 * permission to read it. CRDs come last here, so that tests detect whether a client orders them first.
 */
export function buildSampleObjects(version: string): Json[] {
  const { major, minor } = new semver.SemVer(version);
  const includeSince = <T>(first: string, ...items: T[]): T[] =>
    semver.gte(`${major}.${minor}.0`, `${first}.0`) ? items : [];
  const includeBefore = <T>(first: string, item: T): T[] =>
    includeSince(first, item).length > 0 ? [] : [item];
  const options = Array.from({ length: minor }, (_, index) => `option${index + 1}`);
  const rbac = 'rbac.authorization.k8s.io';
  return [
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: NAME } },
    buildDeployment('controller', version, [
      '--log-level=info',
      ...includeBefore('1.2', '--poll=30s'),
      ...includeSince('1.3', '--relays=true'),
    ]),
    buildDeployment('api', version, ['--port=8080']),
    buildNamespacedObject('v1', 'Service', `${NAME}-api`, {
      spec: { selector: { app: `${NAME}-api` }, ports: [{ port: 8080 }] },
    }),
    buildNamespacedObject('v1', 'ConfigMap', `${NAME}-settings`, {
      data: { format: `${major}.${minor}`, retention: '7d' },
    }),
    ...includeBefore(
      '1.2',
      buildNamespacedObject('v1', 'ConfigMap', `${NAME}-polling`, { data: { jitter: '5s' } }),
    ),
    buildNamespacedObject('v1', 'ServiceAccount', NAME),
    buildNamespacedObject(`${rbac}/v1`, 'Role', NAME, {
      rules: [
        {
          apiGroups: [GROUP],
          resources: ['signals', ...includeSince('1.3', 'relays')],
          verbs: ['get', 'list', 'watch'],
        },
      ],
    }),
    buildNamespacedObject(`${rbac}/v1`, 'RoleBinding', NAME, {
      roleRef: { apiGroup: rbac, kind: 'Role', name: NAME },
      subjects: [{ kind: 'ServiceAccount', name: NAME, namespace: NAME }],
    }),
    buildCrd('Signal', ['message', ...options]),
    ...includeSince('1.3', buildCrd('Relay', ['target'])),
  ];
}

function buildManifest(version: string, edit?: SampleEdit): string {
  const objects = buildSampleObjects(version);
  edit?.(objects, version);
  return objects.map((object) => stringify(object, { aliasDuplicateObjects: false })).join('---\n');
}

/** Writes `DIRECTORY/NAME/VERSION/install.yaml` for each version, and a Product file, whose path it returns. */
export async function writeSampleProduct(
  directory: string,
  versions: string[],
  { name = NAME, spec = {}, edit }: { name?: string; spec?: object; edit?: SampleEdit } = {},
): Promise<string> {
  for (const version of versions) {
    await mkdir(join(directory, name, version), { recursive: true });
    await writeFile(join(directory, name, version, 'install.yaml'), buildManifest(version, edit));
  }
  const file = join(directory, `${name}.yaml`);
  const source = { directory: `./${name}` };
  await writeFile(
    file,
    stringify({ apiVersion: 'fleetstep/v1', kind: 'Product', metadata: { name }, spec: { source, ...spec } }),
  );
  return file;
}

/** Installs with `kubectl apply`, as a user would have, and waits until it runs. */
export async function installSample(
  cluster: SandboxCluster,
  version: string,
  edit?: SampleEdit,
): Promise<void> {
  await cluster.apply(buildManifest(version, edit));
  await cluster.settle();
}
