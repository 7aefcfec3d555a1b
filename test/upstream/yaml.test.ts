import { readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import pMap from 'p-map';
import { beforeAll, describe, expect, it } from 'vitest';
import { maskPlaceholders, extractObjects, parseDocuments, parseJson, createTemplate } from '#objects';
import { getCommandOutput, ensureExecutables, runCommand, createTemporaryDirectory } from '#sandbox';
import { RELEASES } from '#test';

/** An empty patch makes kubectl print what it read, with no server. */
const kubectlArguments = (paths) => [
  'patch',
  '--local',
  '--type=json',
  '-p',
  '[]',
  '-o',
  'json',
  ...paths.flatMap((path) => ['-f', path]),
];
const parseStream = (text) => parseJson(`[${text.replaceAll('\n}\n{', '},{')}]`);

/** As a release is read: with whatever looks like a placeholder masked, and restored afterwards. */
const ours = (text, path) =>
  extractObjects(parseDocuments(maskPlaceholders(text, true), path), path).map(
    (object) => createTemplate(object, true).object,
  );

beforeAll(() => ensureExecutables('kubectl'));

it('parses YAML edge cases as kubectl does', async () => {
  const text = `apiVersion: v1
kind: Sample
metadata: {name: a}
scalars: [0644, 0o17, 0x1F, -0b11, 1_000, 0_8, 1e3, 1.0, .5, 1., +1, 089, 1:30, y, N, on, yEs, ~, Null, =, _1, 1e400,
  2024-01-01, 2024-01-01T00:00:00Z, 9223372036854775807, -9007199254740993, 99999999999999999999999]
tags: [!!binary aGk=, !!str 1, !other 3, !!float 1, !!int "3", !!timestamp 2024-01-01, !!set {a, b}]
keys: {1: a, yes: b, 1.50: c, 0x10: d, twice: 1, twice: 2, "<<": e}
first: &shared {a: 2, b: 2}
merged: {a: 1, <<: [*shared, {b: 3, c: 3}], c: 1}
second: &shared {z: 1}
alias: *shared
unindented:
  list: [
  1, 2
  ]
  text: "two
  lines"
empty:
block: |
  no newline at the end`;
  const directory = createTemporaryDirectory('yaml');
  const path = join(directory.path, 'sample.yaml');
  await writeFile(path, text);
  expect(ours(text, path)).toEqual(parseStream(await getCommandOutput('kubectl', kubectlArguments([path]))));
  await directory.remove();
});

describe.skipIf(!RELEASES)('upstream releases', () => {
  it('are read as kubectl reads them, wherever it can', async () => {
    const names = (await readdir(RELEASES, { recursive: true })).filter((name) =>
      /\.(ya?ml|json)$/.test(name),
    );
    const paths = names.map((name) => join(RELEASES, name));
    const distinct = new Map(
      await pMap(paths, async (path) => [await readFile(path, 'utf8'), path], { concurrency: 8 }),
    );

    // Plain manifests go to kubectl in one call. Any other file, which it may reject, gets a call of its own.
    const plain = [];
    const others = [];
    for (const [text, path] of distinct) {
      try {
        expect(text).not.toMatch(/\{\{/);
        plain.push({ path, objects: ours(text, path) });
      } catch {
        others.push({ path, text });
      }
    }
    const theirs = parseStream(
      await getCommandOutput('kubectl', kubectlArguments(plain.map(({ path }) => path))),
    );
    for (const { path, objects } of plain) expect(objects, path).toEqual(theirs.splice(0, objects.length));
    expect(theirs).toEqual([]);
    expect(plain.length).toBeGreaterThan(200);

    await pMap(
      others,
      async ({ path, text }) => {
        const { code, stdout } = await runCommand('kubectl', kubectlArguments([path]));
        if (code !== 0) return;
        // Objects with no name, such as kustomizations, are no manifests, but must still parse alike.
        const documents = parseDocuments(text, path).filter((document) => document !== null);
        expect(
          documents.every(({ metadata }) => metadata?.name) ? ours(text, path) : documents,
          path,
        ).toEqual(parseStream(stdout));
      },
      { concurrency: 2 },
    );
  });
});
