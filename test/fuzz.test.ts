import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { parseJson, stringifyJson } from '#objects';
import { parseRedisUrl } from '#store';
import { decodeResponse, encodeRequest } from '../libs/kube/src/crd-codec.js';
import { assertProperty, joinTokens, tryParse } from '../libs/model/test/fuzz-support.js';

describe('Redis URLs', () => {
  it('round-trip any password, and no error contains it', () =>
    assertProperty(
      fc.property(
        fc.string({ minLength: 1, unit: 'grapheme' }),
        joinTokens('@', ':', '/', '?', '%', ',', '[', '&', '=', '6379', 'h'),
        (password, rest) => {
          expect(parseRedisUrl(`redis://u:${encodeURIComponent(password)}@h/2`)).toMatchObject({
            password,
            db: 2,
          });
          const parse = () => parseRedisUrl(`rediss+sentinel://u:s3cret${rest}`);
          if (!tryParse(parse)) expect(parse).not.toThrow('s3cret');
        },
      ),
    ));
});

describe('the CRD codec', () => {
  const text = joinTokens(',"versions":[', '],"conversion":{', '"', '\\', '\ud801', 'versions', 'conversion');
  const { schema } = fc.letrec((tie) => ({
    schema: fc.dictionary(
      fc.oneof(text, fc.constantFrom('versions', 'conversion')),
      fc.oneof({ maxDepth: 2 }, text, fc.array(text, { maxLength: 1 }), tie('schema')),
      { maxKeys: 3 },
    ),
  }));

  it('matches plain JSON for any schema and annotations', () =>
    assertProperty(
      fc.property(schema, text, (openAPIV3Schema, note) => {
        const versions = [{ name: 'v1', schema: { openAPIV3Schema } }];
        const json = stringifyJson({
          kind: 'CustomResourceDefinition',
          apiVersion: 'apiextensions.k8s.io/v1',
          metadata: { annotations: { note, versions: note } },
          spec: { group: 'g', versions, conversion: { strategy: 'None' } },
        });
        const crd = decodeResponse(Buffer.from(json));
        expect(crd).toEqual(parseJson(json));
        expect(decodeResponse(Buffer.from(json)).spec.versions).toBe(crd.spec.versions);
        expect(String(encodeRequest(crd))).toBe(json);
      }),
    ));

  it('decodes CRDs in lists and with any field order', () =>
    assertProperty(
      fc.property(schema, schema, schema, (metadata, spec, status) => {
        const crd = {
          kind: 'CustomResourceDefinition',
          metadata,
          spec: { a: 1, versions: [], ...spec },
          status,
        };
        for (const response of [crd, { items: [crd, crd] }]) {
          const json = stringifyJson(response);
          expect(decodeResponse(Buffer.from(json))).toEqual(parseJson(json));
        }
      }),
    ));
});
