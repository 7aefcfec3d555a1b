import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import {
  bindHop,
  maskPlaceholders,
  extractObjects,
  parseDocuments,
  assignNamespaces,
  createTemplate,
} from '#objects';

const parseObjects = (text) => extractObjects(parseDocuments(text, 'test'), 'test');
const parseTemplates = (text, envsubst = false) =>
  parseObjects(maskPlaceholders(text, envsubst)).map((object) => createTemplate(object, envsubst));
const buildManifest = (name, body, kind = 'Thing') =>
  `---\napiVersion: v1\nkind: ${kind}\nmetadata:\n  name: ${name}\n${body}\n`;
const buildResource = (spec, name = 'a') => buildManifest(name, `spec: ${spec}`);

function bindTemplates({ base = '', next = base, live = '', envsubst = false, ...rest }) {
  const bound = bindHop({
    base: parseTemplates(base, envsubst),
    next: parseTemplates(next, envsubst),
    live: parseObjects(live),
    variables: {},
    defaults: {},
    ...rest,
  });
  return {
    ...bound,
    specs: bound.next.map(({ spec }) => spec),
    refusals: bound.next.flatMap(bound.getUnfilledRefusals),
  };
}

describe('variables', () => {
  it('come from given values, then live objects, then defaults', () => {
    const { base, specs } = bindTemplates({
      base: buildResource('{a: {{a}}, b: {{b}}}'),
      next: buildResource('{a: {{a}}, b: {{b}}, c: {{c}}}'),
      live: buildResource('{a: live, b: live}'),
      variables: { a: 'given' },
      defaults: { a: 'default', b: 'default', c: 'default' },
    });
    expect(specs).toEqual([{ a: 'given', b: 'live', c: 'default' }]);
    expect(base[0].spec).toEqual({ a: 'live', b: 'live' });
  });

  it('are inferred from reordered flags, named items, edited files and either release', () => {
    const { specs } = bindTemplates({
      base: buildResource(
        '{args: [--id={{id}}, --zone, {{zone}}], env: [{name: A, value: {{a}}}], file: "x: 1\\nhost: {{host}}", url: "https://old.example"}',
      ),
      next:
        buildResource('{url: "https://{{site}}.example"}') +
        buildResource('"{{id}} {{zone}} {{a}} {{host}} {{site}}"', 'b'),
      live: buildResource(
        '{args: [--local, --zone, z1, --id=eu-1], env: [{name: B, value: other}, {name: A, value: v}], file: "host: h\\nx: 2", url: "https://old.example"}',
      ),
    });
    expect(specs[1]).toBe('eu-1 z1 v h old');
  });

  it('are inferred per object, and a new object is refused where the others disagree', () => {
    const base = buildResource('{{ca}}') + buildResource('{{ca}}', 'b');
    const { specs, refusals } = bindTemplates({
      base,
      next: base + buildResource('{{ca}}', 'c'),
      live: buildResource('one') + buildResource('two', 'b'),
    });
    expect(specs.slice(0, 2)).toEqual(['one', 'two']);
    expect(refusals).toEqual([
      {
        code: 'missing-variable',
        message: expect.stringMatching(/Thing\/c needs the variable "ca".*disagree/),
      },
    ]);
  });

  it('are not copied from a Secret into an object that a diff shows', () => {
    const base = buildManifest('s', 'data: {key: {{key}}}', 'Secret');
    const { refusals } = bindTemplates({
      base,
      next: base + buildResource('{{key}}'),
      live: buildManifest('s', 'data: {key: aGk=}', 'Secret'),
    });
    expect(refusals).toHaveLength(1);
  });

  it('are restored from the checkpoint after a partial hop', () => {
    const releases = {
      base: buildResource('{{id}}'),
      next: buildResource('none') + buildResource('{{id}}', 'b'),
    };
    const { checkpoint } = bindTemplates({ ...releases, live: buildResource('eu-1') });
    expect(
      bindTemplates({
        ...releases,
        live: buildResource('none'),
        checkpoint: JSON.parse(JSON.stringify(checkpoint)),
      }).specs[1],
    ).toBe('eu-1');
  });

  it('are numbers and booleans only where they are unquoted in a field that is not text', () => {
    const { specs } = bindTemplates({
      next: buildResource(
        '{replicas: {{n}}, paused: {{b}}, quoted: "{{n}}", labels: {a: {{b}}}, args: [{{n}}]}',
      ),
      variables: { n: '3', b: 'false' },
    });
    expect(specs).toEqual([{ replicas: 3, paused: false, quoted: '3', labels: { a: 'false' }, args: ['3'] }]);
  });

  it('cannot change the structure', () => {
    const pieces = fc.constantFrom(
      '\n',
      ': ',
      '- ',
      '"',
      "'",
      '#',
      '{{v}}',
      '${v}',
      '$&',
      '---',
      '{a: 1}',
      '*x',
      'zqphb61zq',
    );
    return fc.assert(
      fc.property(fc.array(fc.oneof(pieces, fc.string())), (parts) => {
        const v = `x${parts.join('')}`;
        const { specs, refusals } = bindTemplates({
          next: buildResource('\n  bare: {{v}}\n  flags: [--v={{v}}, "${v}"]'),
          variables: { v },
          envsubst: true,
        });
        expect([specs, refusals]).toEqual([[{ bare: v, flags: [`--v=${v}`, v] }], []]);
      }),
      { seed: 1 },
    );
  });
});

describe('text that looks like a placeholder', () => {
  it.each([
    'spec: {summary: "{{ $labels.pod }} of {{job}} is down"}',
    'spec: {description: "Write {{name}} here"}',
    'data: {board.json: \'{"legendFormat": "{{pod}}"}\'}',
    'data: {page: "{{ if .Ready }}ready{{ else }}not{{ end }}"}',
    'spec: {args: ["--ip=$(POD_IP)", "${HOME}", "$$"]}',
  ])('stays in %s', (body) => {
    const next = buildManifest('a', body);
    const bound = bindTemplates({
      base: buildResource('{{name}}', 'b'),
      next,
      live: buildResource('recovered', 'b'),
    });
    expect([bound.next, bound.refusals]).toEqual([parseObjects(next), []]);
  });

  it("stays in a CRD's schema, even if the variable is given", () => {
    const next = buildManifest(
      'a',
      'spec: {versions: [{schema: {openAPIV3Schema: {default: "{{name}}"}}}]}',
      'CustomResourceDefinition',
    ).replace('v1', 'apiextensions.k8s.io/v1');
    expect(bindTemplates({ next, variables: { name: 'x' } }).next).toEqual(parseObjects(next));
  });

  it('stays where the live object contains it too', () => {
    const { specs, refusals } = bindTemplates({
      base: buildResource('{path: "apps/{{app}}"}'),
      next: buildResource('{path: "all/{{app}}"}'),
      live: buildResource('{path: "apps/{{app}}"}'),
      defaults: { app: 'x' },
    });
    expect([specs, refusals]).toEqual([[{ path: 'all/{{app}}' }], []]);
  });

  it('is refused where it may be a placeholder, but only if it would be written', () => {
    const { refusals, getUnfilledRefusals: unfilled } = bindTemplates({
      next: buildManifest('a', 'data: {config: "url: https://{{host}}/"}', 'ConfigMap'),
    });
    expect(refusals).toEqual([{ code: 'missing-variable', message: expect.stringContaining('"host"') }]);
    expect(unfilled(parseObjects(buildManifest('a', 'data: {}', 'ConfigMap'))[0])).toEqual([]);
  });
});

describe('envsubst', () => {
  it('substitutes each form', () => {
    const next = buildResource(
      '\n  - ${A}-${ A }\n  - ${N:=2}\n  - ${E:-x}${U=y}\n  - ${U:=${A}}\n  - ${U:=""}\n  - $$A $A $(A)',
    );
    expect(bindTemplates({ next, envsubst: true, variables: { A: 'a', E: '' } }).specs).toEqual([
      ['a-a', 2, 'xy', 'a', '', '$A $A $(A)'],
    ]);
  });

  it("takes a release's new default unless the old one was overridden", () => {
    const releases = {
      base: buildResource('["--gates=A=${A:=false},B=${B:=1}"]'),
      next: buildResource('["--gates=A=${A:=true},B=${B:=2}"]'),
      envsubst: true,
    };
    expect(bindTemplates({ ...releases, live: buildResource('["--gates=A=false,B=7"]') }).specs).toEqual([
      ['--gates=A=true,B=7'],
    ]);
  });

  it('refuses the forms that it does not substitute', () => {
    expect(
      bindTemplates({ next: buildResource('${A^^}'), envsubst: true, variables: { A: 'a' } }).refusals[0]
        .message,
    ).toContain('${A^^}');
  });
});

describe('a placeholder in a name', () => {
  const base = buildResource('{url: {{url}}}', 'probe-{{member}}') + buildResource('{}', 'probe-shared');
  const indexSpecsByName = ({ next }) =>
    Object.fromEntries(next.map(({ metadata, spec }) => [metadata.name, spec]));

  it('expands to every matching live object, each with its own values', () => {
    const live =
      buildResource('{url: u1}', 'probe-eu') +
      buildResource('{url: u2}', 'probe-us') +
      buildResource('{}', 'probe-shared') +
      buildResource('{}', 'other');
    expect(
      indexSpecsByName(
        bindTemplates({ base, next: base + buildResource('{{url}}', '{{member}}-route'), live }),
      ),
    ).toEqual({
      'probe-eu': { url: 'u1' },
      'probe-us': { url: 'u2' },
      'probe-shared': {},
      'eu-route': 'u1',
      'us-route': 'u2',
    });
  });

  it('expands to nothing if no object matches', () => {
    expect(indexSpecsByName(bindTemplates({ base }))).toEqual({ 'probe-shared': {} });
  });

  it('matches no object if it is the whole name', () => {
    expect(
      indexSpecsByName(
        bindTemplates({ base: buildResource('{}', '{{app}}'), live: buildResource('{}', 'unrelated') }),
      ),
    ).toEqual({});
  });

  it('needs a value in a fresh install', () => {
    expect(bindTemplates({ next: buildResource('{}', 'probe-{{member}}') }).refusals[0].code).toBe(
      'missing-variable',
    );
  });
});

describe('another namespace', () => {
  it('is applied to objects, subjects and references, and nothing else', () => {
    const buildRelease = (ns) => `
{apiVersion: v1, kind: Namespace, metadata: {name: ${ns}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: app, namespace: ${ns}}, data: {namespace: app, url: "https://api.${ns}.svc:443", dns: dns.kube-system.svc}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: app}, subjects: [{name: app, namespace: ${ns}}, {name: "system:serviceaccounts:${ns}"}, {name: dns, namespace: kube-system}]}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: app, annotations: {cert-manager.io/inject-ca-from: ${ns}/app}}, webhooks: [{clientConfig: {service: {name: app, namespace: ${ns}}}}]}`;
    const released = parseTemplates(
      buildRelease('app').replace('{name: app, namespace: app}, data', '{name: app}, data'),
    );
    expect(
      assignNamespaces(released, { namespace: 'app', namespaceMapping: { app: 'tools' } }).map(
        (assigned) => assigned.object,
      ),
    ).toEqual(parseObjects(buildRelease('tools')));
  });

  it('is followed for a service that runs on another cluster', () => {
    const buildWebhooks = (ns, ...paths) =>
      buildResource(JSON.stringify(paths.map((path) => `https://hook.${ns}.svc/${path}`)));
    expect(
      bindTemplates({
        base: buildWebhooks('app', 'a'),
        next: buildWebhooks('app', 'a', 'b'),
        live: buildWebhooks('tools', 'a'),
      }).next,
    ).toEqual(parseObjects(buildWebhooks('tools', 'a', 'b')));
    expect(
      bindTemplates({
        base: buildWebhooks('app', 'a'),
        next: buildWebhooks('new', 'a'),
        live: buildWebhooks('app', 'a'),
      }).next,
    ).toEqual(parseObjects(buildWebhooks('new', 'a')));
  });
});
