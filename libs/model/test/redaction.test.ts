import { describe, expect, it } from 'vitest';
import { createRedactor, listNamedValues, redactDiffs, redactFields, redactText } from '#model';

const createVariableRedactor = (variables: object, publicNames: string[] = []) =>
  createRedactor({ values: listNamedValues(variables), publicNames });
const toBase64 = (text: string) => Buffer.from(text).toString('base64');

describe('known values', () => {
  const value = 'c4nary "x"&<y>/z';
  const redact = createVariableRedactor({ anything: value });

  it.each([
    ['plain', value],
    ['base64', toBase64(value)],
    ['JSON', JSON.stringify(value).slice(1, -1)],
    ['JSON in JSON', JSON.stringify(JSON.stringify(value).slice(1, -1)).slice(1, -1)],
    ["Go's JSON", String.raw`c4nary \"x\"\u0026\u003cy\u003e/z`],
    ['percent-encoded', encodeURIComponent(value)],
    ['form-encoded', 'c4nary+%22x%22%26%3Cy%3E%2Fz'],
  ])('hides the %s form', (_name, encoded) => {
    expect(redact(`denied: ${encoded} is wrong`)).toBe('denied: (hidden) is wrong');
  });

  it.each(['a:', 'ab:', 'abc:'])(
    'hides it inside the base64 of a longer text that starts with %s',
    (prefix) => {
      expect(redact(toBase64(`${prefix}${value}!`))).toMatch(/^.{0,6}\(hidden\).{0,6}$/);
    },
  );

  it('hides a truncated value, overlapping values and the lines of a multi-line value', () => {
    expect(redact('c4nary "x… (900 characters)')).toBe('(hidden)… (900 characters)');
    expect(createVariableRedactor({ a: 'abcd-1234', b: '1234-wxyz' })('<abcd-1234-wxyz>')).toBe('<(hidden)>');
    const lines = ['first-line-of-the-file', 'second-line-of-the-file'];
    expect(createVariableRedactor({ file: lines.join('\n') })(`log:\n  ${lines[1]}`)).toBe(
      'log:\n  (hidden)',
    );
  });

  it('hides a short value if it is quoted, or if its name says that it is a credential', () => {
    const redactShort = createVariableRedactor({ tier: 'gold', dbPassword: '4711' });
    expect(redactShort('"gold" is not golden, 4711 is not 47110')).toBe(
      '"(hidden)" is not golden, (hidden) is not 47110',
    );
  });

  it('keeps messages readable when variables are ordinary words, names and numbers', () => {
    const variables = {
      replicas: '3',
      namespace: 'prod',
      team: 'monitoring',
      tag: 'v1.2.3',
      password: 'postgres',
      on: 'true',
      app: 'cert-manager',
    };
    const message =
      'Deployment/monitoring/postgres of cert-manager v1.2.3: 1 of 3 replicas in prod are ready in "monitoring": true';
    expect(createVariableRedactor(variables, ['cert-manager'])(message)).toBe(message);
  });

  it('keeps accept and resolve entries valid', () => {
    const redactEntry = createVariableRedactor({ field: 'containers', target: 'c4nary-token' });
    const entry = '{object: "Deployment/a/b", path: "spec.containers[b].flags[--password]", prefer: release}';
    expect(redactEntry(entry)).toBe(entry);
    expect(redactEntry('{code: data-loss, path: "args[c4nary-token]"}')).toBe(
      '{code: data-loss, path: "args[*]"}',
    );
    expect(redactEntry('{path: "args[redis://:pw@db]"}')).toBe('{path: "args[redis://*@db]"}');
  });
});

describe('without known values', () => {
  it.each([
    ['spec.a: Invalid value: "x: \\"y\\\\": must be short', 'spec.a: Invalid value: (hidden): must be short'],
    [
      '[a: Invalid value: -7: too low, b: Duplicate value: "x"]',
      '[a: Invalid value: (hidden): too low, b: Duplicate value: (hidden)]',
    ],
    [
      'a: Unsupported value: "x": supported values: "A", "B"',
      'a: Unsupported value: (hidden): supported values: "A", "B"',
    ],
    [
      'a: Invalid value: map[string]interface {}{"k":"} x"}: immutable',
      'a: Invalid value: (hidden): immutable',
    ],
    [
      'a: Invalid value: "x": a in body must be of type date: "x"',
      'a: Invalid value: (hidden): a in body must be of type date: (hidden)',
    ],
    ['patch: Invalid value: "{\\"stringData\\":{\\"k\\":\\"cut off', 'patch: Invalid value: (hidden)'],
    ['error="a: Invalid value: \\"x y\\": bad"', 'error="a: Invalid value: (hidden): bad"'],
    [
      '.stringData.k: expected string, got &value.valueUnstructured{Value:123}',
      '.stringData.k: expected string, got (hidden)',
    ],
    [
      'cannot patch {"stringData":{"k":"x"},"type":"Opaque"}',
      'cannot patch {"stringData":(hidden),"type":"Opaque"}',
    ],
    ['map[data:map[k:eA==] kind:Secret]', 'map[data:(hidden) kind:Secret]'],
    [
      'https://example.com/{version}/a.yaml?private_token=x&v={version}.',
      'https://example.com/{version}/a.yaml?private_token=(hidden)&v={version}.',
    ],
    ['(postgres://user:p@ss@db.example.com/app)', '(postgres://(hidden)@db.example.com/app)'],
    [
      'https://example.com/hook/T01/a1B2c3D4e5F6g7H8i9 answered 500',
      'https://example.com/hook/T01/(hidden) answered 500',
    ],
    ['https://example.com/a?opaque', 'https://example.com/a?(hidden)'],
    ['args: --db-password=x --tls=true', 'args: --db-password=(hidden) --tls=true'],
    ['[{"name":"DB_PASSWORD","value":"x"}]', '[{"name":"DB_PASSWORD","value":"(hidden)"}]'],
    ['Last log lines:\n  api_key: x y\n  port: 80', 'Last log lines:\n  api_key: (hidden)\n  port: 80'],
    ['https://user:a/b@example.com/x', 'https://(hidden)@example.com/x'],
    ['root:pw@tcp(db:3306)/app', 'root:(hidden)@tcp(db:3306)/app'],
    ['Authorization: Bearer abc123def456', 'Authorization: Bearer (hidden)'],
  ])('%s', (text, expected) => {
    expect(redactText(text)).toBe(expected);
    expect(redactText(expected)).toBe(expected);
  });

  it.each([
    'a: Invalid value: "string": a in body must be of type integer: "string"',
    'Secret/a/b, data.password: v1.1.0 changes it, and it has another value in the cluster.',
    'https://example.com/a/v1.2.3/install.yaml answers 401. Give the source a token: it needs one.',
    'https://{{cluster.name}}.example.com/health?token={{token}} answered 500',
    'The request has no bearer token. Send "Authorization: Bearer TOKEN".',
  ])('keeps %s', (text) => expect(redactText(text)).toBe(text));
});

it('redactFields changes only free text', () => {
  const url = 'https://example.com/?k=v';
  expect(redactFields({ name: url, steps: [{ notes: [url] }], count: 1 })).toEqual({
    name: url,
    steps: [{ notes: ['https://example.com/?k=(hidden)'] }],
    count: 1,
  });
});

it('redactDiffs hides both sides of a credential or a variable, and keeps other changes', () => {
  const unchanged = [
    { path: 'spec.replicas', from: '2', to: '3' },
    { path: 'spec.automountServiceAccountToken', from: 'true', to: 'false' },
    { path: 'containers[a].image', from: 'app:v1.0.0', to: 'app:v1.1.0' },
  ];
  const changes = [
    { path: 'containers[a].env[DB_PASSWORD].value', from: 'old', to: 'new' },
    { path: 'containers[a].env[X].value', from: 'previous-value', to: 'c4nary-value' },
  ];
  const [diff] = redactDiffs(
    [{ object: 'Deployment/a/b', action: 'update', changes, kept: unchanged }],
    createVariableRedactor({ x: 'c4nary-value', replicas: '3' }),
  );
  expect(diff.changes).toEqual(changes.map(({ path }) => ({ path, from: '(hidden)', to: '(hidden)' })));
  expect(diff.kept).toEqual(unchanged);

  const keyed = { ...diff, changes: [{ path: 'flags[c4nary-value]', to: 'c4nary-value' }] };
  expect(redactDiffs([keyed], createVariableRedactor({ x: 'c4nary-value' }))[0].changes).toEqual([
    { path: 'flags[(hidden)]', to: '(hidden)' },
  ]);
});
