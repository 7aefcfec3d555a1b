import { expect, test } from 'vitest';
import { findProxyUrl } from '../src/proxy.js';

const PROXY = 'http://proxy.example:3128';

test.each([
  ['https://api.example.com', '', PROXY],
  ['http://api.example.com', '', undefined],
  ['https://127.0.0.2:6443', '', undefined],
  ['https://localhost:6443', '', undefined],
  ['https://[::1]:6443', '', undefined],
  ['https://api.example.com', '*', undefined],
  ['https://api.example.com', 'other, Example.com', undefined],
  ['https://api.example.com', '.example.com', undefined],
  ['https://example.com', '.example.com', PROXY],
  ['https://notexample.com', 'example.com', PROXY],
  ['https://api.example.com:6443', 'example.com:6443', undefined],
  ['https://api.example.com', 'example.com:6443', PROXY],
  ['https://192.0.2.7:6443', '192.0.2.0/24', undefined],
  ['https://192.0.2.7:6443', '198.51.100.0/24,2.7,192.0.2.0/99', PROXY],
  ['https://[2001:db8::7]', '2001:db8::/32', undefined],
])('%s with NO_PROXY=%s goes through %s', (server, NO_PROXY, expected) => {
  expect(findProxyUrl({ server }, { HTTPS_PROXY: 'proxy.example:3128', NO_PROXY })).toBe(expected);
});

test('proxy-url takes precedence over the environment', () => {
  const cluster = { server: 'https://localhost', 'proxy-url': 'socks5://jump.example' };
  expect(findProxyUrl(cluster, { HTTPS_PROXY: PROXY, NO_PROXY: '*' })).toBe('socks5://jump.example');
});
