import { rootCertificates } from 'node:tls';
import { X509Certificate } from 'node:crypto';
import { expect, it } from 'vitest';
import { stringify } from 'yaml';
import { checkKubeconfig } from '#model';

const toBase64 = (text) => Buffer.from(text).toString('base64');
const certificate = toBase64(rootCertificates[0]);
const server = 'https://127.0.0.1:6443';
const exec = { apiVersion: 'client.authentication.k8s.io/v1', command: 'login-plugin' };

function buildKubeconfig({ cluster = {}, user = { token: 's3cret' }, ...top } = {}) {
  return stringify({
    'current-context': 'eu',
    contexts: [
      { name: 'eu', context: { cluster: 'c', user: 'u', namespace: 'x' } },
      { name: 'us', context: { cluster: 'other', user: 'other' } },
    ],
    clusters: [
      { name: 'c', cluster: { server, ...cluster } },
      { name: 'other', cluster: { server: 'https://127.0.0.1:7443' } },
    ],
    users: [
      { name: 'u', user },
      { name: 'other', user: { token: 'other-token', exec } },
    ],
    ...top,
  });
}

it('keeps only the selected context', () => {
  const cluster = { 'tls-server-name': 'api', 'proxy-url': 'socks5://127.0.0.1:1080' };
  const checked = checkKubeconfig(
    buildKubeconfig({ cluster: { ...cluster, extensions: [{ name: 'tool' }] } }),
  );
  expect(checked).toEqual({ context: 'eu', server, text: expect.any(String) });
  expect(JSON.parse(checked.text)).toEqual({
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'eu',
    contexts: [{ name: 'eu', context: { cluster: 'eu', user: 'eu' } }],
    clusters: [{ name: 'eu', cluster: { server, ...cluster } }],
    users: [{ name: 'eu', user: { token: 's3cret' } }],
  });
  expect(checkKubeconfig(checked.text)).toEqual(checked);
});

it('reads a file with a byte-order mark and CRLF, and digits as text', () => {
  const text = buildKubeconfig();
  expect(checkKubeconfig(`\ufeff${text.replaceAll('\n', '\r\n')}`)).toEqual(checkKubeconfig(text));
  expect(checkKubeconfig(text.replace('s3cret', '0123')).text).toContain('"token":"0123"');
});

it.each([
  [{ user: { exec } }, 'would make the hub run "login-plugin"'],
  [{ user: { 'auth-provider': { name: 'oidc' } } }, 'uses an auth-provider'],
  [{ user: { tokenFile: 'token' } }, 'names a file in tokenFile'],
  [{ user: { 'token-file': 'token' } }, 'token-file: unknown field'],
  [{ user: { 'client-key': 'key.pem' } }, 'names a file in client-key'],
  [{ user: { 'client-certificate': 'cert.pem' } }, 'names a file in client-certificate'],
  [{ cluster: { 'certificate-authority': 'ca.pem' } }, 'names a file in certificate-authority'],
  [{ cluster: { caFile: 'ca.pem' } }, 'caFile: unknown field'],
  [{ cluster: { server: 'file:///api' } }, 'not a plain address'],
  [{ cluster: { server: 'https://me:s3cret@127.0.0.1' } }, 'not a plain address'],
  [{ cluster: { server: '' } }, 'server: is required'],
  [{ cluster: { 'proxy-url': 'ftp://127.0.0.1' } }, 'must be an http, https or socks5 URL'],
  [{ cluster: { 'certificate-authority-data': 'DATA+OMITTED' } }, 'kubectl config view --raw'],
  [{ cluster: { 'certificate-authority-data': rootCertificates[0] } }, 'must be a PEM file in base64'],
  [
    { cluster: { 'certificate-authority-data': certificate, 'insecure-skip-tls-verify': true } },
    'Remove one',
  ],
  [{ user: { token: 'REDACTED' } }, 'kubectl config view --raw'],
  [{ user: { token: 's3cret\nmore' } }, 'must be on one line'],
  [{ user: { 'client-certificate-data': certificate } }, 'needs both'],
  [{ 'current-context': '' }, 'has no current context. Name one of eu, us'],
  [{ 'current-context': 'asia' }, 'has no context named "asia". It has eu, us'],
  [{ users: null }, 'has no user named "u"'],
  [{ users: [{ name: 'u' }, { name: 'u' }] }, 'has 2 users named "u"'],
])('refuses case %#', (fields, message) => {
  expect(() => checkKubeconfig(buildKubeconfig(fields))).toThrow(message);
  expect(() => checkKubeconfig(buildKubeconfig(fields))).not.toThrow('s3cret');
});

it('detects a command set through a merge key', () => {
  const text = buildKubeconfig().replace('token: s3cret', `<<: ${JSON.stringify({ exec })}`);
  expect(() => checkKubeconfig(text)).toThrow('would make the hub run');
});

it('allows a listed plugin, but no variable that would change what runs', () => {
  const isCommandAllowed = (command) => command === 'login-plugin';
  expect(checkKubeconfig(buildKubeconfig(), 'us', isCommandAllowed).text).toContain('login-plugin');
  const env = [{ name: 'PATH', value: 'bin' }];
  expect(() =>
    checkKubeconfig(buildKubeconfig({ user: { exec: { ...exec, env } } }), 'eu', isCommandAllowed),
  ).toThrow('exec.env[0].name: must be AWS_PROFILE');
});

it.each([
  ['./eu.yaml', 'the hub opens no path'],
  ['', 'contains no clusters'],
  ['kind: Deployment', 'has no contexts'],
  ['users:\n- token: "s3cret\n', 'is not valid YAML at line'],
  ['token: *s3cret', 'at line 1 (unidentified alias)'],
  ['token: !s3cret x', 'at line 1 (unknown tag)'],
  ['users: []\nusers: []', 'at line 2 (duplicated mapping key)'],
  ['users: []\n---\nusers: []', 'several YAML documents'],
  ['a: &a [*a]', 'expand too far'],
  [`a: &a ${'x'.repeat(100_000)}\nb: [${Array(50).fill('*a')}]`, 'expand too far'],
  ['['.repeat(20_000), 'is not valid YAML'],
  ['#'.repeat(2 ** 22 + 1), 'larger than 4 MiB'],
])('refuses text %#', (text, message) => {
  expect(() => checkKubeconfig(text)).toThrow(message);
  expect(() => checkKubeconfig(text)).not.toThrow('s3cret');
});

it('completes a bare address as kubectl does, and keeps a path', () => {
  const getServer = (cluster) => checkKubeconfig(buildKubeconfig({ cluster })).server;
  expect(getServer({ server: '127.0.0.1:8001' })).toBe('http://127.0.0.1:8001');
  expect(getServer({ server: '127.0.0.1:6443', 'certificate-authority-data': certificate })).toBe(server);
  expect(getServer({ server: `${server}/k8s/clusters/c-1/` })).toBe(`${server}/k8s/clusters/c-1`);
});

it('returns the expiry of a certificate or a token', () => {
  const getExpiry = (user) => checkKubeconfig(buildKubeconfig({ user })).expiresAt;
  expect(getExpiry({ token: `e30.${Buffer.from('{"exp":1800000000}').toString('base64url')}.x` })).toBe(
    '2027-01-15T08:00:00.000Z',
  );
  expect(getExpiry({ 'client-certificate-data': certificate, 'client-key-data': certificate })).toBe(
    new Date(new X509Certificate(rootCertificates[0]).validTo).toISOString(),
  );
});
