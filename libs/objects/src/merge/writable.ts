import { getPodSpec } from '../image.js';
import { parseJson } from '../json.js';
import { getGroupKind, isRecord, type KubeObject, getRecordsAt } from '../object.js';

export const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

/** The manifest that `kubectl apply` recorded on `object`, if there is a valid one. */
export function parseLastApplied(object: KubeObject): KubeObject | undefined {
  const text = object.metadata.annotations?.[LAST_APPLIED];
  try {
    const manifest = text && parseJson(text);
    return isRecord(manifest) && isRecord(manifest.metadata) ? (manifest as KubeObject) : undefined;
  } catch {
    return undefined;
  }
}

const SERVER_FIELDS = new Set([
  'uid',
  'resourceVersion',
  'generation',
  'creationTimestamp',
  'deletionTimestamp',
  'deletionGracePeriodSeconds',
  'managedFields',
  'selfLink',
]);

/** Removes `status` and server-managed metadata, and normalizes fields that have two representations. */
export function toWritable(object: KubeObject): KubeObject {
  const { status: _status, ...content } = object;
  const metadata = Object.entries(object.metadata).filter(([field]) => !SERVER_FIELDS.has(field));
  const stripped = { ...content, metadata: Object.fromEntries(metadata) } as KubeObject;
  const kind = getGroupKind(object);
  if (kind === 'Secret') return withEncodedData(stripped);
  if (kind === 'Service') return withTargetPorts(stripped);
  return /^(?:Pod|\w+\.(?:apps|batch))$/.test(kind) ? withOneServiceAccount(stripped) : stripped;
}

function withEncodedData({ stringData, ...secret }: KubeObject): KubeObject {
  if (!isRecord(stringData)) return secret;
  const encoded = Object.entries(stringData).map(([key, text]) => [
    key,
    Buffer.from(String(text ?? '')).toString('base64'),
  ]);
  return { ...secret, data: { ...(secret.data as object), ...Object.fromEntries(encoded) } };
}

/** Makes each defaulted `targetPort` explicit, so that it follows a change of `port`. */
function withTargetPorts(service: KubeObject): KubeObject {
  const ports = getRecordsAt(service, 'spec', 'ports');
  if (ports.every((port) => port.targetPort)) return service;
  const filled = ports.map((port) => ({ ...port, targetPort: port.targetPort || port.port }));
  return { ...service, spec: { ...(service.spec as object), ports: filled } };
}

/** The server syncs `serviceAccountName` with the deprecated `serviceAccount`, which would restore a removed value. */
function withOneServiceAccount(workload: KubeObject): KubeObject {
  if (getPodSpec(workload)?.serviceAccount === undefined) return workload;
  const spec = getPodSpec(workload);
  const { serviceAccount, ...rest } = spec ?? {};
  const normalizedSpec = { ...rest, serviceAccountName: rest.serviceAccountName || serviceAccount };
  const replacePodSpec = (parent: Record<string, unknown>): Record<string, unknown> => {
    const field = ['spec', 'jobTemplate', 'template'].find((name) => isRecord(parent[name]));
    if (parent === spec || !field) return normalizedSpec;
    return { ...parent, [field]: replacePodSpec(parent[field] as Record<string, unknown>) };
  };
  return replacePodSpec(workload) as KubeObject;
}
