import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { type Crd, freezeDeep, isCrd, isRecord, type KubeObject, parseJson, stringifyJson } from '#objects';

// CRD schemas are most of the bytes that an upgrade transfers, and are equal across clusters. Each is parsed
// and encoded once, so that callers can compare schemas by reference.

/** A lone surrogate, which valid Unicode text cannot contain. */
const SENTINEL = '\ud801';
const SENTINEL_JSON = JSON.stringify(SENTINEL);
const CRD_PREFIX = '{"kind":"CustomResourceDefinition",';
/** What an API server writes around `spec.versions`. A quote inside a string would be escaped. */
const [VERSIONS_PREFIX, VERSIONS_SUFFIX] = [',"versions":[', '],"conversion":{'];

const parsedVersions = new LRUCache<string, Crd['spec']['versions']>({ maxSize: 32 * 2 ** 20 });
const encodedSchemas = new WeakMap<object, Buffer>();

/** Parses a response body. A CRD's `spec.versions` is frozen, and shared among CRDs in which it is equal. */
export function decodeResponse(bytes: Buffer): unknown {
  const isCrdResponse = bytes.toString('latin1', 0, CRD_PREFIX.length) === CRD_PREFIX;
  return (isCrdResponse && parseWithSharedVersions(bytes)) || parseJson(bytes.toString());
}

/** Returns undefined if the JSON is formatted differently, as it may be behind a gateway. */
function parseWithSharedVersions(bytes: Buffer): Crd | undefined {
  const [start, end] = [
    bytes.indexOf(VERSIONS_PREFIX) + VERSIONS_PREFIX.length - 1,
    bytes.lastIndexOf(VERSIONS_SUFFIX) + 1,
  ];
  try {
    const crd = parseJson(`${bytes.subarray(0, start)}${SENTINEL_JSON}${bytes.subarray(end)}`) as Crd;
    if ((crd.spec.versions as unknown) !== SENTINEL) return undefined;
    const text = bytes.subarray(start, end);
    const key = hash('sha256', text);
    crd.spec.versions =
      parsedVersions.get(key) ?? freezeDeep(parseJson(text.toString()) as Crd['spec']['versions']);
    parsedVersions.set(key, crd.spec.versions, { size: text.length });
    return crd;
  } catch {
    return undefined;
  }
}

/** Serializes a request body, reusing the encoding of frozen CRD schemas. */
export function encodeRequest(body: unknown): string | Buffer {
  const versions = isRecord(body) && body.kind && isCrd(body as KubeObject) && (body as Crd).spec?.versions;
  if (!Array.isArray(versions)) return stringifyJson(body);

  const schemas: Buffer[] = [];
  const withoutSchemas = versions.map((version) => {
    const schema = version?.schema?.openAPIV3Schema;
    if (!schema || !Object.isFrozen(schema)) return version;
    schemas.push(encodedSchemas.getOrInsertComputed(schema, () => Buffer.from(stringifyJson(schema))));
    return { ...version, schema: { ...version.schema, openAPIV3Schema: SENTINEL } };
  });
  const crd = body as Crd;
  const segments = stringifyJson({ ...crd, spec: { ...crd.spec, versions: withoutSchemas } }).split(
    SENTINEL_JSON,
  );
  if (segments.length !== schemas.length + 1) return stringifyJson(body);
  return Buffer.concat(
    segments.flatMap((segment, index) => [Buffer.from(segment), ...schemas.slice(index, index + 1)]),
  );
}
