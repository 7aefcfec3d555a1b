// node simulated-api.ts SETTINGS.json
// Any number of clusters behind one port, each under its own path. It answers what an upgrade of plain
// manifests asks, validates nothing, and has a Deployment rolled out as soon as it is written.
import { readFileSync } from 'node:fs';
import { createSecureServer } from 'node:http2';
import { text } from 'node:stream/consumers';
import type { Json } from '#sandbox';

const { port, cert, key, installed, types } = JSON.parse(readFileSync(process.argv[2], 'utf8'));
const ADDRESS =
  /^\/([^/]+)\/(?:api|apis(?=\/[^/]+\/v))\/((?:[^/]+\/)??v\d\w*)(?:\/namespaces\/([^/]+)(?=\/))?(?:\/([^/]+))?(?:\/([^/]+))?$/;
const getPlural = (kind: string) => `${kind.toLowerCase()}s`;
const getStorageKey = ({ kind, metadata }: Json) => `${getPlural(kind)}/${metadata.name}`;
const createFailure = (code: number, reason: string): Reply => [
  code,
  { kind: 'Status', reason, message: reason },
];
type Reply = [status: number, body: Json];

let revision = 0;

function stored(object: Json, old?: Json): Json {
  const generation = (old?.metadata.generation ?? 0) + 1;
  const counts = { replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1 };
  const statuses: Json = {
    Deployment: { observedGeneration: generation, ...counts },
    CustomResourceDefinition: {
      storedVersions: ['v1'],
      conditions: [{ type: 'Established', status: 'True' }],
    },
  };
  const uid = old?.metadata.uid ?? crypto.randomUUID();
  const metadata = { ...object.metadata, uid, generation, resourceVersion: String(++revision) };
  return { kind: object.kind, ...object, metadata, status: statuses[object.kind] };
}

const initial: [string, Json][] = installed.map((object: Json) => [getStorageKey(object), stored(object)]);
const clusters = new Map<string, Map<string, Json>>();

function handleRequest(method: string, { pathname, searchParams }: URL, body: Json): Reply {
  if (pathname.endsWith('/version')) return [200, { gitVersion: 'v1.34.3' }];
  const [, cluster, apiVersion, , plural, name] = ADDRESS.exec(pathname) ?? [];
  if (!cluster) return createFailure(404, 'NotFound');
  if (plural === 'selfsubjectaccessreviews') return [201, { status: { allowed: true } }];
  if (plural === 'events') return [201, body];
  if (name === 'kube-system') return [200, { metadata: { uid: cluster } }];
  if (!plural) {
    const own = types.filter((type: Json) => type.apiVersion === apiVersion);
    return [200, { resources: own.map((type: Json) => ({ ...type, name: getPlural(type.kind) })) }];
  }

  const objects = clusters.getOrInsertComputed(cluster, () => new Map(initial));
  if (method === 'GET' && !name) {
    const items = [...objects].flatMap(([place, object]) => (place.startsWith(`${plural}/`) ? object : []));
    return [200, { items, metadata: { resourceVersion: String(revision) } }];
  }
  const place = name ? `${plural}/${name}` : getStorageKey(body);
  const old = objects.get(place);
  if (method === 'POST' ? old : !old)
    return old ? createFailure(409, 'AlreadyExists') : createFailure(404, 'NotFound');
  if (method === 'PUT' && body.metadata.resourceVersion !== old.metadata.resourceVersion)
    return createFailure(409, 'Conflict');
  if (method === 'DELETE') objects.delete(place);
  if (method === 'GET' || method === 'DELETE') return [200, old];
  const object = stored(body, old);
  if (!searchParams.has('dryRun')) objects.set(place, object);
  return [200, object];
}

createSecureServer({ cert, key })
  .on('stream', async (stream, { ':method': method = '', ':path': path = '' }) => {
    stream.on('error', () => {});
    const url = new URL(path, 'https://127.0.0.1');
    const sent = method === 'GET' ? '' : await text(stream).catch(() => '');
    if (stream.destroyed || url.searchParams.has('watch')) return;
    const [status, body] = handleRequest(method, url, sent && JSON.parse(sent));
    stream.respond({ ':status': status, 'content-type': 'application/json' });
    stream.end(JSON.stringify(body));
  })
  .listen(port, '127.0.0.1', () => console.log('listening'));
