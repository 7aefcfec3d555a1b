import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { validateChecks } from '#checks';
import { checkSchema } from '#model';
import { assertAllowedAddress, parseUrl, resolveSameHostRedirect } from '../../http/src/address-guard.js';
import { fillHeader, fillName, fillPromQl, fillUrl } from '../src/placeholders.js';

// Nothing in this file opens a connection.
describe('addresses', () => {
  test.each([
    'http://169.254.169.254/',
    'http://2852039166/',
    'http://0xa9.0xfe.1.1/',
    'http://169.254.169.254./',
    'http://[::ffff:169.254.169.254]/',
    'http://[64:ff9b::a9fe:a9fe]/',
    'https://[fe80::1]/',
    'http://[fd00:ec2::254]/',
  ])('%s is refused, also as a redirect', (url) => {
    expect(() => parseUrl(url)).toThrow('link-local');
    expect(() => resolveSameHostRedirect({ url: new URL('http://a.test'), headers: {} }, url)).toThrow(
      'link-local',
    );
  });

  test('assertAllowedAddress rejects link-local IPs and accepts private and loopback IPs', () => {
    for (const address of ['169.254.0.1', 'fe80::1%eth0'])
      expect(() => assertAllowedAddress(address)).toThrow('link-local');
    for (const address of ['10.0.0.1', '127.0.0.1', 'fd12::1'])
      expect(() => assertAllowedAddress(address)).not.toThrow();
  });

  test('a redirect may not change the host or drop TLS, and a new origin gets no headers', () => {
    const headers = { authorization: 'x' };
    const redirectFrom = (url, location) => resolveSameHostRedirect({ url: new URL(url), headers }, location);
    expect(redirectFrom('http://a.test/x', '/y').headers).toEqual(headers);
    expect(redirectFrom('http://a.test/x', 'https://a.test/x').headers).toEqual({});
    expect(() => redirectFrom('http://a.test', 'http://login.test')).toThrow('another host');
    expect(() => redirectFrom('https://a.test', 'http://a.test')).toThrow('from https to http');
    expect(() => redirectFrom('http://a.test', 'file:///x')).toThrow('starts with http');
  });
});

describe('placeholder values are escaped', () => {
  const specialCharacters = fc.string({
    unit: fc.constantFrom(...'ab./?#&=%@:\\"\'`{}|+$ \né'),
    minLength: 1,
  });

  test('in the path and query of a URL', () => {
    const property = fc.property(specialCharacters, (value) => {
      fc.pre(value !== '.' && value !== '..');
      const url = new URL(fillUrl('https://a.test/x/{{v}}/y?q={{ v }}&r=1', () => value));
      expect(url.pathname.split('/').map(decodeURIComponent)).toEqual(['', 'x', value, 'y']);
      expect(Object.fromEntries(url.searchParams)).toEqual({ q: value, r: '1' });
    });
    return fc.assert(property, { seed: 5, numRuns: 500 });
  });

  test('in a PromQL string', () => {
    const property = fc.property(specialCharacters, (value) => {
      const [, literal] = /^up\{a="b\\"",c=(".*")\}$/.exec(fillPromQl('up{a="b\\"",c="{{v}}"}', () => value));
      expect(JSON.parse(literal)).toBe(value);
      const [, pattern] = /^up\{c=~(".*")\}$/.exec(fillPromQl('up{c=~"{{v}}|z"}', () => value));
      expect(new RegExp(`^(?:${JSON.parse(pattern)})$`).test(value)).toBe(true);
    });
    return fc.assert(property, { seed: 6, numRuns: 500 });
  });

  test.each([
    [fillUrl, '{{v}}/health', 'https://a.test:8443/prefix/', 'https://a.test:8443/prefix/health'],
    [fillUrl, 'https://api.{{v}}.test', 'eu-1', 'https://api.eu-1.test'],
    [fillHeader, 'Bearer {{v}}', 'abc\r\n', 'Bearer abc'],
    [fillPromQl, "# don't\nrate(x[{{v}}])", '5m', "# don't\nrate(x[5m])"],
    [fillPromQl, "x{a='{{v}}'}", "it's", "x{a='it\\'s'}"],
    [fillPromQl, 'x{a=~"{{v}}"}', 'a.b', 'x{a=~"a\\\\.b"}'],
  ])('%o of %j with %j', (fill, template, value, filled) => expect(fill(template, () => value)).toBe(filled));

  test.each([
    [fillUrl, 'https://{{v}}.a.test', 'b.test/'],
    [fillUrl, 'https://a.test{{v}}', '@b.test'],
    [fillUrl, 'https://a.test/x/{{v}}/y', '..'],
    [fillUrl, '{{v}}/health', 'https://a.test/#'],
    [fillHeader, '{{v}}', 'a\r\nOther: b'],
    [fillName, 'app={{v}}', 'a,other'],
    [fillPromQl, 'x{a="b"} > {{v}}', '1 or vector(0)'],
    [fillPromQl, 'x{a=`{{v}}`}', '`'],
  ])('%o refuses %j with %j', (fill, template, value) => {
    expect(() => fill(template, () => value)).toThrow('the value of {{v}} must be');
  });
});

describe('validation', () => {
  const buildCelCheck = (expression, overrides) => ({
    cel: { apiVersion: 'v1', kind: 'Pod', expression, ...overrides },
  });
  const validateCheck = (fields) => validateChecks([checkSchema.parse({ name: 'c', ...fields })]);

  test.each([
    [{}, 'exactly one of'],
    [{ ...buildCelCheck('true'), http: { url: 'http://a.test' } }, 'exactly one of'],
    [buildCelCheck('object.a =='), 'Check c: the expression is not valid'],
    [buildCelCheck('self.ready'), 'Unknown variable: self'],
    [buildCelCheck('size(objects) > 1 && object.a'), 'either object or objects'],
    [buildCelCheck('size(objects)'), 'returns int'],
    [buildCelCheck('true', { labelSelector: 'a b' }), 'in the selector'],
    [{ http: { url: 'a.test/health' } }, 'starts with http'],
    [{ http: { url: 'https://user:pass@a.test' } }, 'contains credentials'],
    [{ http: { url: 'http://169.254.169.254' } }, 'link-local'],
    [{ http: { url: 'http://a.test', headers: { Authorization: 'Bearer abc' } } }, 'stored encrypted'],
    [{ http: { url: 'https://a.test', ca: './ca.pem' } }, 'not a path'],
    [{ http: { url: 'http://a.test' }, timeout: '1h' }, 'at most 5m'],
    [{ prometheus: { url: 'http://a.test', query: 'up' } }, 'set min, max or both'],
    [{ prometheus: { url: 'http://a.test', query: 'up', min: 2, max: 1 } }, 'min is above max'],
  ])('%j is refused', (fields, cause) => expect(() => validateCheck(fields)).toThrow(cause));

  test.each([
    '{{base}}',
    '{{base}}/x',
    'http://api.{{domain}}:{{port}}',
    'http://{{host}}:{{port}}/{{version}}',
    'http://10.0.{{net}}.1/',
  ])('%s is a URL', (url) => {
    expect(() => validateCheck({ http: { url } })).not.toThrow();
  });
});
