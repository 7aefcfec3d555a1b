import { readFile } from 'node:fs/promises';
import type { Json } from './api-client.js';

/** One request, as the API server recorded it. */
export interface AuditedRequest {
  user: string;
  /** get, list, watch, create, update, patch, delete or deletecollection. */
  verb: string;
  group: string;
  /** The plural, such as `deployments`; empty for discovery and the like. */
  resource: string;
  subresource?: string;
  namespace?: string;
  name?: string;
  uri: string;
  status: number;
  dryRun: boolean;
  /** When the server received it: RFC 3339 with microseconds, so it sorts as text, across clusters too. */
  at: string;
  /** The request body of a write, if the cluster was started with `auditBodies`. */
  body?: Json;
}

const WRITE_VERBS = ['create', 'update', 'patch', 'delete', 'deletecollection'];
/** A `create` in these groups is an access or token review, and stores nothing. */
const REVIEW_GROUPS = ['authorization.k8s.io', 'authentication.k8s.io'];

export function buildAuditPolicy(unrecordedUsers: string[], bodies: boolean): object {
  return {
    apiVersion: 'audit.k8s.io/v1',
    kind: 'Policy',
    omitStages: ['RequestReceived'],
    rules: [
      { level: 'None', users: ['system:apiserver', 'system:kube-aggregator', ...unrecordedUsers] },
      // A delete may set `dryRun` in its body.
      { level: 'Request', verbs: bodies ? WRITE_VERBS : ['delete', 'deletecollection'] },
      { level: 'Metadata' },
    ],
  };
}

export async function readAuditLog(file: string): Promise<AuditedRequest[]> {
  // The last element is empty, or a line that is still being written.
  const lines = (await readFile(file, 'utf8')).split('\n').slice(0, -1);
  // A watch is logged when it starts and again when it ends.
  const events = new Map<string, Json>(lines.map((line) => JSON.parse(line)).map((e) => [e.auditID, e]));
  return [...events.values()]
    .map((event): AuditedRequest => ({
      user: event.user.username ?? '',
      verb: event.verb,
      group: event.objectRef?.apiGroup ?? '',
      resource: event.objectRef?.resource ?? '',
      subresource: event.objectRef?.subresource,
      namespace: event.objectRef?.namespace,
      name: event.objectRef?.name,
      uri: event.requestURI,
      status: event.responseStatus?.code,
      dryRun: /[?&]dryRun=/.test(event.requestURI) || Boolean(event.requestObject?.dryRun),
      at: event.requestReceivedTimestamp,
      body: event.requestObject,
    }))
    .sort((a, b) => a.at.localeCompare(b.at));
}

export function isWrite({ verb, group, dryRun, status }: AuditedRequest): boolean {
  return WRITE_VERBS.includes(verb) && !REVIEW_GROUPS.includes(group) && !dryRun && status < 300;
}
