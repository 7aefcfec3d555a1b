import { describe, expect, it } from 'vitest';
import { decodeBigInteger, extractObjects, parseDocuments, parseJson, stringifyJson } from '#objects';

const parseYaml = (text) => parseDocuments(text, 'app.yaml');
const listNames = (text) =>
  extractObjects(parseYaml(text), 'app.yaml').map(({ kind, metadata }) => `${kind}/${metadata.name}`);
const buildConfigMap = (name) => `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\n`;

describe('YAML', () => {
  it.each([
    ['0644', 420],
    ['0o17', 15],
    ['-0x1F', -31],
    ['1_000', 1000],
    ['089', 89],
    ['1e3', 1000],
    ['1.10', 1.1],
    ['1:30', '1:30'],
    ['2024-01-01', '2024-01-01'],
    ['yes', true],
    ['Off', false],
    ['yEs', 'yEs'],
    ['"yes"', 'yes'],
    ['~', null],
    ['<<', '<<'],
    ['!!str 1', '1'],
  ])('reads %s as %j', (text, value) => {
    expect(parseYaml(`a: ${text}`)).toEqual([{ a: value }]);
  });

  it('lets a merge override the keys before it, and not those after', () => {
    expect(parseYaml('{a: 1, <<: [{a: 2, b: 2, c: 2}, {c: 3, d: 3}], b: 1}')).toEqual([
      { a: 2, b: 1, c: 2, d: 3 },
    ]);
  });

  it('gives an alias a copy of the nearest anchor above it', () => {
    const [document] = parseYaml('a: &x {v: 1}\nb: &x {v: 2}\nc: *x');
    expect(document.c).toEqual({ v: 2 });
    expect(document.c).not.toBe(document.b);
  });

  it('keeps __proto__ as a key', () => {
    expect(JSON.stringify(parseYaml('__proto__: {a: 1}'))).toBe('[{"__proto__":{"a":1}}]');
  });

  it('reads byte-order marks, CRLF, empty documents, comments, lists and JSON', () => {
    expect(
      listNames(
        `\uFEFF---\n# only a comment\n---\n${buildConfigMap('a')}---\n---\n${buildConfigMap('b')}`.replaceAll(
          '\n',
          '\r\n',
        ),
      ),
    ).toEqual(['ConfigMap/a', 'ConfigMap/b']);
    const buildItem = (name) => ({ apiVersion: 'v1', kind: 'Secret', metadata: { name } });
    expect(
      listNames(JSON.stringify({ apiVersion: 'v1', kind: 'List', items: [buildItem('a')] }, null, '\t')),
    ).toEqual(['Secret/a']);
    expect(listNames(`${JSON.stringify(buildItem('a'))}\n${JSON.stringify(buildItem('b'))}\n`)).toEqual([
      'Secret/a',
      'Secret/b',
    ]);
    expect(listNames('apiVersion: v1\nkind: SecretList\nitems: [{metadata: {name: a}}]')).toEqual([
      'Secret/a',
    ]);
    expect(listNames('# nothing\n')).toEqual([]);
  });

  it.each([
    ['a: 1\n\tb: 2', /app\.yaml line 2: not valid YAML/],
    ['a:\u00a01\nb: 2', /no-break spaces/],
    ['```yaml\na: 1\n```', /Remove the ``` lines/],
    ['a: .inf', /Quote them/],
    ['a: &a [*a]', /200 levels/],
    [`${'['.repeat(201)}${']'.repeat(201)}`, /200 levels/],
    ['['.repeat(100_000), /200 levels/],
    [
      `${buildConfigMap('a')}---\nkind: Secret\nmetadata: {name: b}`,
      /app\.yaml, document 2: the object has no apiVersion/,
    ],
    [buildConfigMap('no'), /metadata\.name is read as false/],
  ])('refuses bad input %#', (text, message) => {
    expect(() => listNames(text)).toThrow(message);
  });

  it('accepts 200 levels', () => {
    expect(parseYaml(`${'['.repeat(200)}${']'.repeat(200)}`)).toHaveLength(1);
  });

  it('counts expanded aliases toward the size', () => {
    const levels = Array.from({ length: 9 }, (_, n) => `a${n + 1}: &a${n + 1} [${`*a${n},`.repeat(9)}]`);
    expect(() => parseYaml([`a0: &a0 ${'x'.repeat(1000)}`, ...levels].join('\n'))).toThrow(
      /larger than 128 MiB/,
    );
  });
});

describe('large integers', () => {
  const json =
    '{"max":9223372036854775807,"min":[-9007199254740993],"text":"a\\":9223372036854775807","real":0.12345678901234566}';

  it('keep their digits from YAML or a response, through a store, to a request', () => {
    const yaml =
      'max: 9223372036854775807\nmin: [-9007199254740993]\ntext: a":9223372036854775807\nreal: 0.12345678901234566';
    for (const value of [parseYaml(yaml)[0], parseYaml(json)[0], parseJson(json)]) {
      expect(stringifyJson(JSON.parse(Buffer.from(JSON.stringify(value)).toString()))).toBe(json);
      expect(decodeBigInteger(value.max)).toBe(9223372036854775807n);
    }
  });

  it('are not confused with text', () => {
    const value = { digits: '9223372036854775807', escape: '"\\ud8001"' };
    expect(parseJson(stringifyJson(value))).toEqual(value);
  });
});
