import { describe, expect, test } from 'vitest';
import { mergeObject } from '#objects';
import { APP, getContainer, buildDeployment, mergeSides } from './merge-support.js';

describe('command lines', () => {
  const buildCommandLine = (text: string) => {
    const [command, args] = text.split('|').map((tokens) => tokens.split(' ').filter(Boolean));
    return buildDeployment({ ...(command?.length && { command }), ...(args?.length && { args }) });
  };

  test.each([
    ['keep a local flag', 'run --a=1', 'run --a=2', 'run --a=1 --mine', 'run --a=2 --mine'],
    ['keep a local value', 'run --v=4 --a', 'run --v=4 --b', 'run --v=2 --a', 'run --v=2 --b'],
    ['keep a local removal', 'run --a --b', 'run --a --b --c', 'run --b', 'run --b --c'],
    ['take values after a space', 'run -v 4 --p 1', 'run -v 4 --p 2', 'run -v 2 --p 1', 'run -v 2 --p 2'],
    ['treat both flag syntaxes as equal', 'run --v=4', 'run --v=5', 'run --v 4', 'run --v=5'],
    ['treat a flag without a value as true', 'run --on=true', 'run', 'run --on', 'run'],
    ['merge pairs by key', 'run --g=A=1,B=1', 'run --g=B=1,C=1', 'run --g=A=1,B=0', 'run --g=B=0,C=1'],
    ['merge pairs that both add', 'run', 'run --g=A=1', 'run --g=B=1', 'run --g=B=1,A=1'],
    [
      'merge repeated flags',
      'run --t=a --t=b',
      'run --t=a --t=c',
      'run --t=a --t=b --t=d',
      'run --t=a --t=d --t=c',
    ],
    ['follow a renamed executable', 'old --a', 'new --a', 'old --mine --a', 'new --mine --a'],
    ['follow flags into args', 'run --a', '| run --a', 'run --a --mine', '| run --a --mine'],
    ['keep a local wrapper', 'run --a', 'run --b', 'tini -- run --a', 'tini -- run --b'],
    [
      'distinguish a positional argument from a value',
      '--debug serve',
      'serve',
      '--debug serve --mine',
      'serve --mine',
    ],
    [
      'merge an image',
      'run --solver-image=q.io/s:1',
      'run --solver-image=q.io/s:2',
      'run --solver-image=m/s:1',
      'run --solver-image=m/s:2',
    ],
  ])('%s', (_name, base, next, live, expected) => {
    const merged = mergeSides(buildCommandLine, [base, next, live]);
    expect(merged.paths).toEqual([]);
    expect(merged.object).toEqual(buildCommandLine(expected));
  });

  test.each([
    ['both change a value', 'run --v=4', 'run --v=5', 'run --v=2', 'flags[--v]'],
    ['the release drops a changed flag', 'run --v=4', 'run', 'run --v=2', 'flags[--v]'],
    ['the release drops a repeated flag', 'run --t=a', 'run', 'run --t=a --t=b', 'flags[--t]'],
    ['the release drops a list with a local key', 'run --g=A=1', 'run', 'run --g=A=1,B=1', 'flags[--g]'],
    ['the release changes a removed flag', 'run --v=4', 'run --v=5', 'run', 'flags[--v]'],
    ['both add one key', 'run --g=A=1', 'run --g=A=1,B=1', 'run --g=A=1,B=0', 'flags[--g][B]'],
    ['both change a script', 'sh -c a', 'sh -c b', 'sh -c c', 'flags[-c]'],
    ['both change the positional arguments', 'run', 'new sub', 'tini -- run', 'flags'],
  ])('conflict where %s', (_name, base, next, live, path) => {
    const sides = [base, next, live];
    expect(mergeSides(buildCommandLine, sides).paths).toEqual([`${APP}.${path}`]);
    expect(mergeSides(buildCommandLine, sides, { prefer: () => 'release' }).object).toEqual(
      buildCommandLine(next),
    );
    expect(mergeSides(buildCommandLine, sides, { prefer: () => 'local' })).toMatchObject({
      changed: false,
      paths: [],
    });
  });

  test('kept flags keep their live state, present or absent', () => {
    const sides = ['run --g=A=1', 'run --g=All=1 --h=1 --i', 'run --g=A=1'];
    expect(mergeSides(buildCommandLine, sides, { keep: ['--g', 'h'] }).object).toEqual(
      buildCommandLine('run --g=A=1 --i'),
    );
  });
});

describe('images', () => {
  const buildWithImage = (reference: string) => buildDeployment({ image: reference });

  test.each([
    ['a.io/x:1', 'a.io/x:2', 'm.io:5000/x:1', 'm.io:5000/x:2'],
    ['a.io/x:1', 'b.io/x:2', 'm.io/x:1', 'm.io/x:2'],
    ['a.io/x:1', 'b.io/x:1', 'a.io/x:9', 'b.io/x:9'],
    ['redis:1', 'b.io/redis:2', 'docker.io/library/redis:1', 'b.io/redis:2'],
    ['a.io/x:1', 'a.io/x:2', 'a.io/x:1@sha256:old', 'a.io/x:2'],
    ['a.io/x:1', 'a.io/x:2', 'a.io/x@sha256:old', 'a.io/x:2'],
    ['a.io/x:1@sha256:a', 'a.io/x:2@sha256:b', 'm.io/x:1@sha256:a', 'm.io/x:2@sha256:b'],
    ['a.io/x:1', 'a.io/x:2', 'm.io/x:2@sha256:mine', 'm.io/x:2@sha256:mine'],
  ])('%s to %s merges %s into %s', (base, next, live, expected) => {
    const merged = mergeSides(buildWithImage, [base, next, live]);
    expect([getContainer(merged).image, merged.paths]).toEqual([expected, []]);
  });

  test('a local tag conflicts, unless the tag is the version', () => {
    const sides = ['a.io/x:1', 'a.io/x:2', 'm.io/x:1.5'];
    expect(mergeSides(buildWithImage, sides).paths).toEqual([`${APP}.image`]);
    expect(getContainer(mergeSides(buildWithImage, sides, { prefer: () => 'release' })).image).toBe(
      'm.io/x:2',
    );
    expect(getContainer(mergeSides(buildWithImage, sides, { versioned: ['app'] })).image).toBe('m.io/x:2');
  });

  test('the version is set where the target is also the nearest base', () => {
    expect(
      getContainer(mergeSides(buildWithImage, ['x:2', 'x:2', 'x:1'], { versioned: ['app'] })).image,
    ).toBe('x:2');
  });

  test('the version is set on a container that the cluster had before the release did', () => {
    const merged = mergeObject(
      { next: buildWithImage('x:2'), live: buildWithImage('m/x:1') },
      { versioned: ['app'] },
    );
    expect([getContainer(merged).image, merged.conflicts]).toEqual(['m/x:2', []]);
  });
});
