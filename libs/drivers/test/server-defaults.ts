import { buildConfigMap, buildDeployment, buildJob, buildService, buildWorkload } from './fixtures.js';

const createService = (spec: any) => (name: string) => buildService(name, { app: name }, spec);
const createSelectorless = (spec: any) => createService({ selector: undefined, ...spec });
const createDeployment = (shape: any) => (name: string) => buildDeployment(name, 'v1', shape);
const createProbed = (probe: any) => createDeployment({ container: { readinessProbe: probe } });
const createNetworkPolicy = (spec: any) => (name: string) => ({
  apiVersion: 'networking.k8s.io/v1',
  kind: 'NetworkPolicy',
  metadata: { name },
  spec: { podSelector: {}, ...spec },
});
const HEADLESS = { clusterIP: 'None' };
const LOAD_BALANCER = { type: 'LoadBalancer', externalTrafficPolicy: 'Local' };
const POD_FAILURE_POLICY = { rules: [{ action: 'FailJob', onExitCodes: { operator: 'In', values: [42] } }] };

/** Changes after which a value that the API server defaulted or allocated is invalid, by object name. */
const CHANGES: Record<string, [(name: string) => any, (name: string) => any]> = {
  'gains-address': [createSelectorless(HEADLESS), createSelectorless({})],
  'loses-address': [createSelectorless({}), createSelectorless(HEADLESS)],
  'gains-selector': [createSelectorless(HEADLESS), createService(HEADLESS)],
  'single-stack': [
    createSelectorless(HEADLESS),
    createSelectorless({ ...HEADLESS, ipFamilyPolicy: 'SingleStack' }),
  ],
  'balancer-to-headless': [createService(LOAD_BALANCER), createService(HEADLESS)],
  'balancer-to-node-port': [createService(LOAD_BALANCER), createService({ type: 'NodePort' })],
  'balancer-class': [
    createService(LOAD_BALANCER),
    createService({ ...LOAD_BALANCER, loadBalancerClass: 'example.com/lb' }),
  ],
  'node-port-to-headless': [createService({ type: 'NodePort' }), createService(HEADLESS)],
  'node-port-to-name': [
    createService({ type: 'NodePort' }),
    createSelectorless({ type: 'ExternalName', externalName: 'example.com' }),
  ],
  'loses-affinity': [createService({ sessionAffinity: 'ClientIP' }), createService(HEADLESS)],
  recreate: [createDeployment({}), createDeployment({ spec: { strategy: { type: 'Recreate' } } })],
  'on-delete': [
    (name) => buildWorkload('StatefulSet', name, 'v1'),
    (name) => buildWorkload('StatefulSet', name, 'v1', { spec: { updateStrategy: { type: 'OnDelete' } } }),
  ],
  'probe-handler': [createProbed({ httpGet: { port: 80 } }), createProbed({ tcpSocket: { port: 80 } })],
  'volume-source': [
    createDeployment({ pod: { volumes: [{ name: 'data', configMap: { name: 'data' } }] } }),
    createDeployment({ pod: { volumes: [{ name: 'data', emptyDir: {} }] } }),
  ],
  'failure-policy': [
    (name) => buildJob(name, 'v1'),
    (name) => buildJob(name, 'v1', { spec: { podFailurePolicy: POD_FAILURE_POLICY } }),
  ],
  egress: [createNetworkPolicy({}), createNetworkPolicy({ egress: [{ ports: [{ port: 53 }] }] })],
};

export const [OLD_OBJECTS, NEW_OBJECTS] = [0, 1].map((index) => [
  buildConfigMap('data'),
  ...Object.entries(CHANGES).map(([name, creators]) => creators[index]!(name)),
]) as [any[], any[]];
