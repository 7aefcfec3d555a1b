import { onTestFinished } from 'vitest';
import { HttpClient } from '#http';
import { productSchema, resolveProduct, validateSchema } from '#model';
import { getSourceReader } from '../src/registry.js';

export function stopAfterTest<Server extends { stop(): unknown }>(server: Server): Server {
  onTestFinished(async () => void (await server.stop()));
  return server;
}

export function createSourceContext(credentials = {}) {
  const http = new HttpClient();
  onTestFinished(() => http.close());
  return { http, credentials, signal: new AbortController().signal };
}

export function resolveSpec(spec: object) {
  const product = { apiVersion: 'fleetstep/v1', kind: 'Product', metadata: { name: 'mesh' }, spec };
  return resolveProduct(validateSchema(productSchema, product), new Map());
}

/** The source of a Product with this spec, as a worker reads it. */
export function createReader(spec: { source: object; [field: string]: unknown }) {
  const { source } = resolveSpec(spec).parts[0]!;
  const context = createSourceContext(spec.source);
  const reader = getSourceReader(source);
  const list = (fingerprint?: string) => reader.list!(source, context, fingerprint);
  const download = async (version: string, revision?: string) => {
    revision ??= reader.list ? ((await list()).releases[version] ?? '') : '';
    const files = await reader.download(source, { version, revision }, context);
    return Object.fromEntries([...files].map(([path, content]) => [path, content.toString()]));
  };
  return { list, download };
}
