import { BACKUP_MEDIA_TYPE } from '#model';
import { buildKubeconfig, buildRelease, buildResource } from './support.js';

/** The routes that need no token. */
export const PUBLIC_ROUTES = [
  'GET /',
  'GET /assets/app.css',
  'GET /assets/app.js',
  'GET /assets/icon.svg',
  'GET /healthz',
  'GET /openapi.json',
  'GET /readyz',
  // These two verify each request's signature or token themselves.
  'POST /chat/mattermost',
  'POST /chat/slack',
];

export const ROLES = ['viewer', 'approver', 'operator', 'scoped-admin', 'admin'];

export const buildCluster = (name, env = 'prod') =>
  buildResource('Cluster', name, { kubeconfig: buildKubeconfig() }, { env });
export const buildFreeze = (name) => buildResource('Window', name, { freeze: true });
const buildNightlyWindow = (name) => buildResource('Window', name, { start: '22:00', end: '04:00' });
export const buildAutoUpgrade = (name) =>
  buildResource('AutoUpgrade', name, { follow: 'patch', rollout: { product: 'p' } });
export const buildRollout = (name, overrides = {}) =>
  buildResource('Rollout', name, { product: 'p', to: '1.0', ...overrides });
const upload = buildRelease('kind: List');
const bundle = await upload.bundle();
const buildProduct = (name) =>
  buildResource('Product', name, { source: { directory: '.', releases: { 'v1.0.0': upload.digest } } });

/** The minimum role for each route, and a sample request. `buildUniqueName` is unique to the caller. */
export const OPERATIONS: [
  route: string,
  least: string,
  request?: (uniqueName: string) => { path?: string; body?: unknown },
][] = [
  ['GET /whoami', 'viewer'],
  ['GET /versions', 'viewer', () => ({ path: '/versions?labelSelector=none' })],
  ['GET /operators', 'viewer', () => ({ path: '/operators?labelSelector=none' })],
  ['GET /discovery', 'operator', () => ({ path: '/discovery?labelSelector=none' })],
  [
    'POST /operators/:name',
    'operator',
    () => ({ path: '/operators/x?labelSelector=none', body: { logLevel: 'Debug' } }),
  ],
  ['GET /doctor', 'operator'],
  ['GET /doctor/clusters', 'operator', () => ({ path: '/doctor/clusters?labelSelector=none' })],
  ['GET /backup', 'admin'],
  // A real backup would replace the data that the other requests use.
  ['PUT /backup', 'admin', () => ({ body: new Blob(['none'], { type: BACKUP_MEDIA_TYPE }), refusal: 400 })],
  ['GET /fleet', 'viewer'],
  ['GET /calendar', 'viewer'],
  ['GET /log-level', 'viewer'],
  ['PUT /log-level', 'admin', () => ({ body: { level: 'error' } })],
  ['GET /clusters', 'viewer'],
  ['GET /clusters/:name', 'viewer'],
  ['GET /products', 'viewer'],
  ['GET /products/:name', 'viewer'],
  ['GET /products/:name/releases', 'viewer'],
  ['GET /windows', 'viewer'],
  ['GET /windows/:name', 'viewer'],
  ['GET /auto-upgrades', 'viewer'],
  ['GET /auto-upgrades/:name', 'viewer'],
  ['GET /plans/:id', 'viewer'],
  ['GET /rollouts', 'viewer'],
  ['GET /rollouts/:name', 'viewer'],
  ['GET /rollouts/:name/clusters', 'viewer'],
  ['GET /rollouts/:name/events', 'viewer'],
  ['POST /rollouts/:name/approve', 'approver'],
  ['POST /rollouts/:name/:action', 'approver', () => ({ path: '/rollouts/x/pause' })],
  ['POST /windows', 'approver', (uniqueName) => ({ body: buildFreeze(uniqueName) })],
  [
    'PUT /windows/:name',
    'approver',
    (uniqueName) => ({ path: `/windows/${uniqueName}2`, body: buildFreeze(`${uniqueName}2`) }),
  ],
  ['POST /plans', 'operator', () => ({ body: { spec: buildRollout('x').spec } })],
  ['POST /rollouts', 'operator', (uniqueName) => ({ body: buildRollout(uniqueName) })],
  ...['resume', 'abort', 'retry', 'rollback'].map((action) => [
    'POST /rollouts/:name/:action',
    'operator',
    () => ({ path: `/rollouts/x/${action}` }),
  ]),
  ['GET /products/:name/releases/:version', 'admin'],
  ['DELETE /rollouts/:name', 'operator'],
  ['POST /auto-upgrades', 'operator', (uniqueName) => ({ body: buildAutoUpgrade(uniqueName) })],
  [
    'PUT /auto-upgrades/:name',
    'operator',
    (uniqueName) => ({ path: `/auto-upgrades/${uniqueName}`, body: buildAutoUpgrade(uniqueName) }),
  ],
  ['DELETE /auto-upgrades/:name', 'operator', (uniqueName) => ({ path: `/auto-upgrades/${uniqueName}` })],
  ['POST /windows', 'admin', () => ({ body: buildNightlyWindow('n') })],
  ['PUT /windows/:name', 'admin', () => ({ body: buildNightlyWindow('x') })],
  ['DELETE /windows/:name', 'admin', (uniqueName) => ({ path: `/windows/${uniqueName}` })],
  ['POST /clusters', 'admin', () => ({ body: buildCluster('x') })],
  ['PUT /clusters/:name', 'admin', () => ({ body: buildCluster('x') })],
  ['PUT /clusters/:name', 'admin', () => ({ path: '/clusters/x?dryRun=true', body: buildCluster('x') })],
  ['DELETE /clusters/:name', 'admin'],
  ['POST /releases/missing', 'admin', () => ({ body: { digests: [] } })],
  ['PUT /releases/:digest', 'admin', () => ({ path: `/releases/${upload.digest}`, body: bundle })],
  ['POST /products', 'admin', () => ({ body: buildProduct('x') })],
  ['PUT /products/:name', 'admin', () => ({ body: buildProduct('x') })],
  ['DELETE /products/:name', 'admin'],
  ['GET /tokens', 'admin'],
  ['POST /tokens', 'admin', () => ({ body: { name: 'x', role: 'viewer' } })],
  ['POST /tokens/:name/enable', 'admin'],
  ['DELETE /tokens/:name', 'admin'],
  ['GET /audit', 'admin'],
  ['GET /chat-links', 'admin'],
  ['POST /chat-links', 'admin', () => ({ body: { service: 'slack', id: 'U1', role: 'viewer' } })],
  ['POST /chat-links/:service/:id/enable', 'admin', () => ({ path: '/chat-links/slack/U1/enable' })],
  ['DELETE /chat-links/:service/:id', 'admin', () => ({ path: '/chat-links/slack/U1' })],
  ['GET /notifications', 'admin'],
  ['POST /notifications', 'admin', () => ({ body: { name: 'x', url: 'http://127.0.0.1/hook' } })],
  ['DELETE /notifications/:name', 'admin'],
  ['POST /notifications/:name/test', 'admin'],
];
