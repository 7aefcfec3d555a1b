const RBAC = 'rbac.authorization.k8s.io';

export const buildCoreObject = (kind: string, name: string, fields: any = {}) => ({
  apiVersion: 'v1',
  kind,
  ...fields,
  metadata: { name, ...fields.metadata },
});

export const buildConfigMap = (name: string, data: any = {}) => buildCoreObject('ConfigMap', name, { data });
export const buildSecret = (name: string, stringData: any = {}) =>
  buildCoreObject('Secret', name, { stringData });

export const buildService = (name: string, selector: any = { app: name }, spec: any = {}) =>
  buildCoreObject('Service', name, { spec: { selector, ports: [{ port: 443 }], ...spec } });

export const buildVolumeClaim = (name: string, spec: any = {}) =>
  buildCoreObject('PersistentVolumeClaim', name, {
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } }, ...spec },
  });

interface Shape {
  container?: any;
  pod?: any;
  spec?: any;
  labels?: any;
  metadata?: any;
}

export function buildWorkload(
  kind: string,
  name: string,
  version: string,
  { container, pod, spec, metadata, labels = { app: name } }: Shape = {},
) {
  const containers = [{ name, image: `example.com/${name}:${version}`, ...container }];
  const template = { metadata: { labels }, spec: { containers, ...pod } };
  return {
    apiVersion: 'apps/v1',
    kind,
    metadata: { name, ...metadata },
    spec: { selector: { matchLabels: labels }, template, ...spec },
  };
}

export const buildDeployment = (name: string, version: string, shape?: Shape) =>
  buildWorkload('Deployment', name, version, shape);

export function buildJob(name: string, version: string, { container, spec }: Shape = {}) {
  const containers = [{ name, image: `example.com/${name}:${version}`, ...container }];
  const template = { spec: { restartPolicy: 'Never', containers } };
  return {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { name },
    spec: { backoffLimit: 0, template, ...spec },
  };
}

export const buildRole = (name: string, rules: any[] = [], kind = 'Role') => ({
  apiVersion: `${RBAC}/v1`,
  kind,
  metadata: { name },
  rules,
});

export const buildRoleBinding = (name: string, roleName: string, subject: any, kind = 'Role') => ({
  apiVersion: `${RBAC}/v1`,
  kind: `${kind}Binding`,
  metadata: { name },
  roleRef: { apiGroup: RBAC, kind, name: roleName },
  subjects: [{ kind: 'ServiceAccount', ...subject }],
});

export const withSecretVolume = (secretName: string, more = {}) => ({
  pod: { volumes: [{ name: 'mounted', secret: { secretName, ...more } }] },
});

export function buildCrd(group: string, fields = ['size'], metadata = {}, kind = 'Widget') {
  const properties = Object.fromEntries(fields.map((field) => [field, { type: 'string' }]));
  const openAPIV3Schema = { type: 'object', properties: { spec: { type: 'object', properties } } };
  const plural = `${kind.toLowerCase()}s`;
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}`, ...metadata },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind, plural },
      versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema } }],
    },
  };
}

/** Its entries match no request, so no server is needed. */
export const buildWebhookConfiguration = (
  name: string,
  namespace: string,
  entries: string[],
  caBundle?: string,
) => ({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'ValidatingWebhookConfiguration',
  metadata: { name },
  webhooks: entries.map((entry) => ({
    name: `${entry}.example.com`,
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    clientConfig: { service: { namespace, name: 'hook', path: `/${entry}` }, caBundle },
  })),
});
