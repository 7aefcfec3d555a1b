import * as fc from 'fast-check';
import { dump, load } from 'js-yaml';
import { describe, expect, test } from 'vitest';
import { getLocalChanges } from '#objects';
import { getContainer, buildDeployment, mergeSides, buildObject } from './merge-support.js';

const createConfigMap = (text: string) =>
  buildObject('ConfigMap', { data: { file: text.replaceAll('|', '\n') } });

describe('a multi-line text', () => {
  test.each([
    ['both append a line', 'a: 1', 'a: 1|b: 2', 'a: 1|c: 3', 'a: 1|c: 3|b: 2'],
    ['adjacent lines change', 'a=1|b=1|', 'a=2|b=1|', 'a=1|b=2|', 'a=2|b=2|'],
    ['a line is added between removed ones', 'a=1|b=1|', 'c=1|', 'a=1|x=1|b=1|', 'x=1|c=1|'],
    ['both add one line at different positions', 'a=1|b=1', 'x=1|a=1|b=1', 'a=1|b=1|x=1', 'a=1|b=1|x=1'],
    ['the release nests a line', 'a:|  x: 1', 'a:|  x: 1|  y: 1', 'a:|  x: 1|b: 1', 'a:|  x: 1|  y: 1|b: 1'],
    ['the release only adds quotes', 'a: x|b: 1', 'a: "x"|b: 2', 'a: y|b: 1', 'a: y|b: 2'],
    ['both append a list item', 'a:|- x', 'a:|- x|- y', 'a:|- x|- z', 'a:|- x|- z|- y'],
    ['the file was empty', '', 'a: 1|', 'b: 1|', 'b: 1|a: 1|'],
    ['it is JSON', '{|"a": 1|}', '{|"a": 1,|"b": 2|}', '{|"a": 1,|"c": 3|}', '{|"a": 1,|"c": 3,|"b": 2|}'],
    [
      'it is a Corefile',
      '.:53 {|  errors|}',
      '.:53 {|  errors|  loop|}',
      '.:53 {|  log|  errors|}',
      '.:53 {|  log|  errors|  loop|}',
    ],
  ])('is merged by lines where %s', (_name, base, next, live, expected) => {
    const merged = mergeSides(createConfigMap, [base, next, live]);
    expect([merged.object, merged.paths]).toEqual([createConfigMap(expected), []]);
  });

  test.each([
    ['both change a line', 'a: 1|b: 1', 'a: 2|b: 2', 'a: 3|b: 1|c: 1', 'a: 2|b: 2|c: 1', 'a: 3|b: 2|c: 1'],
    ['both add a YAML key', 'a: 1', 'x: 1|a: 1', 'a: 1|x: 2|c: 1', 'x: 1|a: 1|c: 1', 'a: 1|x: 2|c: 1'],
    ['both add a property', 'a=1', 'a=1|x=1|b=1', 'a=1|x=2', 'a=1|x=1|b=1', 'a=1|x=2|b=1'],
    [
      'both add a directive',
      'port 1|',
      'port 1|save 1|',
      'save 2|port 1|',
      'port 1|save 1|',
      'save 2|port 1|',
    ],
    ['a removed line was changed', 'a=1|b=1', 'b=1', 'a=2|b=1', 'b=1', 'a=2|b=1'],
    [
      'a removed block was extended',
      'k: 1|a:|  x: 1',
      'k: 1',
      'k: 1|a:|  x: 1|  y: 1',
      'k: 1',
      'k: 1|a:|  x: 1|  y: 1',
    ],
    ['both replace a certificate', 'AAA|BBB|', 'CCC|DDD|', 'EEE|FFF|', 'CCC|DDD|', 'EEE|FFF|'],
  ])('conflicts where %s', (_name, ...[base, next, live, withRelease, withLocal]) => {
    const sides = [base, next, live];
    expect(mergeSides(createConfigMap, sides).paths).toEqual(['data.file']);
    expect(mergeSides(createConfigMap, sides, { prefer: () => 'release' }).object).toEqual(
      createConfigMap(withRelease),
    );
    expect(mergeSides(createConfigMap, sides, { prefer: () => 'local' }).object).toEqual(
      createConfigMap(withLocal),
    );
  });

  test('YAML and JSON stay valid, and keep each change that only one side made', () => {
    const key = fc.constantFrom('a', 'b', 'c', 'd');
    const scalar = fc.integer({ min: 1, max: 2 });
    const value = fc.oneof(scalar, fc.dictionary(key, scalar, { minKeys: 1, noNullPrototype: true }));
    const settings = fc.dictionary(key, value, { minKeys: 1, noNullPrototype: true });
    const format = fc.constantFrom(dump, (data: unknown) => JSON.stringify(data, undefined, 2));
    fc.assert(
      fc.property(settings, settings, settings, format, (base, nextChanges, liveChanges, stringify) => {
        const [next, live] = [nextChanges, liveChanges].map((changes) => ({ ...base, ...changes }));
        const merged = mergeSides(
          createConfigMap,
          [base, next, live].map((side) => stringify(side)),
        );
        const result: any = load(merged.object.data.file);
        if (merged.paths.length > 0) return;
        for (const name of Object.keys(nextChanges).filter((item) => !(item in liveChanges)))
          expect(result[name]).toEqual(nextChanges[name]);
        for (const name of Object.keys(liveChanges).filter((item) => !(item in nextChanges)))
          expect(result[name]).toEqual(liveChanges[name]);
      }),
      { numRuns: 200 },
    );
  });
});

describe('images in a text follow the local repository', () => {
  const containers: Record<string, (text: string) => any> = {
    env: (value) => buildDeployment({ env: [{ name: 'BUILDER', value }] }),
    flag: (value) => buildDeployment({ args: [`--builder=${value}`] }),
    word: (value) => buildDeployment({ args: ['run', value] }),
    ConfigMap: (value) => buildObject('ConfigMap', { data: { builder: value } }),
  };

  test.each([
    ['q.io/s/x:1', 'q.io/s/x:2'],
    ['1=q.io/s/x:1-a\n2=q.io/s/x:1-b\n', '2=q.io/s/x:2-b\n3=q.io/s/x:2-c\n'],
    ['1=q.io/s/x:1-a,2=q.io/s/y:1-a', '2=q.io/s/y:2-a,3=q.io/s/x:2-c'],
    [
      '{"image":"q.io/s/x:1","docs":"https://q.io/s/x:1"}',
      '{"image":"q.io/s/x:2","docs":"https://q.io/s/x:2"}',
    ],
  ])('%j', (base, next) => {
    const applyMirror = (text: string) => text.replace(/(?<!\/)q\.io\/s\//g, 'm.io:5000/s-');
    for (const create of Object.values(containers)) {
      const merged = mergeSides(create, [base, next, applyMirror(base)]);
      expect([merged.object, merged.paths]).toEqual([create(applyMirror(next)), []]);
    }
  });

  test('a setting that the release drops is removed, as are the old values of a repeated flag', () => {
    const createPod = ([repository, tag]: string[]) =>
      buildDeployment({
        args: [
          `--pull=${repository}/x:${tag}`,
          `--pull=${repository}/y:${tag}`,
          ...(tag === '1' ? [`--old=${repository}/x:1`] : []),
        ],
        ...(tag === '1' && { env: [{ name: 'OLD', value: `1=${repository}/x:1\n` }] }),
      });
    const merged = mergeSides(createPod, [
      ['q.io', '1'],
      ['q.io', '2'],
      ['m.io', '1'],
    ]);
    expect([merged.object, merged.paths]).toEqual([createPod(['m.io', '2']), []]);
  });

  test('a mirror alone can be excluded from the local changes', () => {
    const [release, mirrored, retagged] = ['q.io/x:1', 'm.io/x:1', 'm.io/x:2'].map(containers.env!);
    expect(getLocalChanges(release, mirrored)).toHaveLength(1);
    expect(getLocalChanges(release, mirrored, { ignoresMirrors: true })).toEqual([]);
    expect(getLocalChanges(release, retagged, { ignoresMirrors: true })).toHaveLength(1);
  });

  test('a local entry stays, and a local tag conflicts', () => {
    const [base, next] = ['1=q.io/x:1\n2=q.io/x:1\n', '2=q.io/x:2\n'];
    const extended = mergeSides(containers.env!, [base, next, '1=m.io/x:1\n2=m.io/x:1\n9=m.io/own:7\n']);
    expect(getContainer(extended).env[0].value).toBe('2=m.io/x:2\n9=m.io/own:7\n');
    expect(mergeSides(containers.env!, [base, next, '1=m.io/x:1\n2=m.io/x:fix\n']).paths).toHaveLength(1);
  });
});
