import { existsSync, globSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Ajv } from 'ajv';
import { describe, expect, it, onTestFinished } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { refusalSchema } from '#model';
import { getCommandOutput, startCluster, createTemporaryDirectory } from '#sandbox';
import { CLI, ROOT, runCli, startHub } from '#test';
import { parseResource } from '../../apps/cli/src/files/resources.js';
import { parseYaml } from '../../apps/cli/src/files/yaml.js';
import { createProgram } from '../../apps/cli/src/program/program.js';

const read = (path) => readFileSync(join(ROOT, path), 'utf8');
const PAGES = globSync(['*.md', 'docs/*.md'], { cwd: ROOT });
const listCodeBlocks = (page, language) =>
  [...read(page).matchAll(new RegExp(`^\`\`\`${language}\\n([^]*?)^\`\`\``, 'gm'))].map(([, text]) => text);
const fitsEditors = new Ajv({ strict: false }).compile(JSON.parse((await runCli(['schema'])).stdout));

/** A fragment in the manual is part of a Product's spec, unless it configures something else. */
function asResources(text) {
  if (/^apiVersion:/m.test(text)) return text;
  if (/^(?:dashboard|issuers|scrape_configs):/m.test(text)) return '';
  const spec = /^spec:/m.test(text) ? text : `spec:\n${text.replaceAll(/^/gm, '  ')}`;
  return `apiVersion: fleetstep/v1\nkind: Product\nmetadata: { name: a }\n${spec}`;
}

function getParseError(line) {
  const words = line.match(/(?:'[^']*'|"[^"]*"|[^\s'"])+/g).map((word) => word.replaceAll(/['"]/g, ''));
  const root = createProgram();
  const removeActions = (command) => {
    command.configureOutput({ writeErr: () => {} });
    if (command.commands.length === 0) command.action(() => {});
    command.commands.forEach(removeActions);
  };
  removeActions(root);
  try {
    root.parse(words, { from: 'user' });
    return [];
  } catch (error) {
    return [`${line}: ${error.message}`];
  }
}

describe.each(PAGES)('%s', (page) => {
  it('has only resources that apply and the JSON schemas accept, and commands that parse', () => {
    for (const text of listCodeBlocks(page, 'yaml').map(asResources)) {
      for (const source of parseYaml(page, text)) parseResource(source);
      for (const document of parseAllDocuments(text))
        expect(fitsEditors(document.toJS()) || fitsEditors.errors).toBe(true);
    }
    const lines = listCodeBlocks(page, 'sh').flatMap(
      (text) => text.replaceAll('\\\n', '').match(/(?<=^|\| )fleetstep (?:'[^']*'|[^#|<>&\n])+/gm) ?? [],
    );
    expect(lines.flatMap((line) => getParseError(line.replace('fleetstep', '')))).toEqual([]);
  });

  it('links to and names only what exists', () => {
    const links = [...read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g)];
    const broken = links.filter(([, file, anchor]) => {
      const target = file ? join(dirname(page), file) : page;
      if (!existsSync(join(ROOT, target))) return true;
      const headings = anchor && read(target).match(/(?<=^#+ ).*/gm);
      return (
        anchor &&
        !headings.some(
          (text) =>
            text
              .toLowerCase()
              .replaceAll(/[^\w -]/g, '')
              .replaceAll(' ', '-') === anchor,
        )
      );
    });
    const paths = read(page).match(/(?<=`)(?:apps|libs|test|bench|deploy)\/[\w./-]+(?=`)/g) ?? [];
    expect([
      ...broken.map(([link]) => link),
      ...paths.filter((path) => !existsSync(join(ROOT, path))),
    ]).toEqual([]);
  });
});

it('the checks above can fail', () => {
  expect(getParseError('upgrade p --too 1.2')).toHaveLength(1);
  const window = { apiVersion: 'fleetstep/v1', kind: 'Window', metadata: { name: 'w' } };
  expect([{ freeze: true }, { freze: true }].map((spec) => fitsEditors({ ...window, spec }))).toEqual([
    true,
    false,
  ]);
});

it('the reference has every command, refusal code and variable', () => {
  const commands = createProgram()
    .createHelp()
    .visibleCommands(createProgram())
    .map((command) => `\`${command.name()}`);
  const codes = refusalSchema.shape.code.options.map((code) => `| \`${code}\``);
  const sources = globSync('{apps,libs}/*/src/**/*.ts', { cwd: ROOT }).map(read).join();
  const listMissing = (names, ...pages) =>
    names.filter((name) => !pages.some((page) => read(page).includes(name)));
  expect(listMissing(commands, 'docs/cli.md')).toEqual([]);
  expect(listMissing(codes, 'docs/refusals.md')).toEqual([]);
  expect(listMissing([...new Set(sources.match(/FLEETSTEP_[A-Z_]*[A-Z]\b/g))], ...PAGES)).toEqual([]);
});

it("the guide for one's own product runs as it is written, and the shell completes its names", async () => {
  const [cluster, hub] = await Promise.all([startCluster({ name: 'test-1' }), startHub()]);
  onTestFinished(() => Promise.all([cluster.stop(), hub.stop()]));
  await hub.addCluster(cluster, '--label', 'env=test');
  const { path: cwd } = createTemporaryDirectory('guide');
  symlinkSync(CLI, join(cwd, 'main.js'));
  const bash = (script) =>
    getCommandOutput('bash', ['-ec', `fleetstep() { node main.js "$@"; }\n${script}`], {
      cwd,
      env: { PATH: process.env.PATH, ...hub.login },
    });

  const shown = await bash(listCodeBlocks('docs/own-product.md', 'sh').join(''));
  // The images' tags have no "v", and the releases' names do.
  expect(shown).toContain(' v1.27.5 → v1.28.0 → v1.29.3');
  expect(shown).toMatch(/test-1 +web +v1\.28\.0 +Available/);
  const { spec } = await cluster.api.get('/apis/apps/v1/namespaces/web/deployments/web');
  expect(spec.template.spec.containers[0].image).toBe('nginx:1.28.0');

  const lines = [
    'rel',
    'rollout wait web-1-29',
    'upgrade --to 1.2 ""',
    'get clusters t',
    'plan --no-',
    'get -o j',
    'apply -f ""',
  ];
  const tabs = lines.map(
    (line) =>
      `COMP_WORDS=(fleetstep ${line}); COMP_CWORD=$((\${#COMP_WORDS[@]} - 1)); _fleetstep; echo "\${COMPREPLY[*]}"`,
  );
  expect((await bash(`eval "$(fleetstep completion bash)"\n${tabs.join('\n')}`)).split('\n')).toEqual([
    'releases',
    'web-1-29',
    'web',
    'test-1',
    '--no-canary',
    'json',
    '',
    '',
  ]);
});
