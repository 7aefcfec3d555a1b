import { describe, expect, it } from 'vitest';
import { formatDuration, isDuration, parseDuration, parseSelector } from '#model';

describe('selectors', () => {
  const labels = { env: 'prod', tier: '10', 'example.com/zone': 'eu-1', blank: '' };

  it.each([
    ['', true],
    ['  ', true],
    ['env=prod', true],
    ['env == prod', true],
    ['env=Prod', false],
    ['env!=dev', true],
    ['env!=prod', false],
    ['absent!=x', true],
    ['blank=', true],
    ['absent=', false],
    ['env', true],
    ['!env', false],
    ['!absent', true],
    ['env in (staging, prod)', true],
    ['env in(staging)', false],
    ['env notin (staging,prod)', false],
    ['absent notin (a)', true],
    ['absent in (a)', false],
    ['tier>9', true],
    ['tier<9', false],
    ['env>1', false],
    ['example.com/zone=eu-1', true],
    ['env in (dev,prod),tier=10, !legacy', true],
    ['env in (dev,prod),tier=11', false],
    ['constructor', false],
  ])('%j evaluates to %s', (selector, expected) => {
    expect(parseSelector(selector)(labels)).toBe(expected);
  });

  it('treats a cluster with no labels as having none of them', () => {
    expect(parseSelector('env!=prod')(undefined)).toBe(true);
    expect(parseSelector('env')(undefined)).toBe(false);
  });

  it.each([
    'env=prod,',
    'env:prod',
    'env in prod',
    'env in (a',
    '=prod',
    'env=a b',
    'env=prod && x=y',
    'a=*',
  ])('refuses %j rather than match the wrong clusters', (selector) =>
    expect(() => parseSelector(selector)).toThrow(/is not valid\. Write terms such as/),
  );
});

describe('durations', () => {
  it.each([
    ['90s', 90_000],
    ['10m', 600_000],
    ['7d', 604_800_000],
    ['1h30m', 5_400_000],
    ['0.25s', 250],
  ])('parses %s', (text, milliseconds) => {
    expect(isDuration(text)).toBe(true);
    expect(parseDuration(text)).toBe(milliseconds);
  });

  it.each(['', '10', '5ms', '-1s', '1 h', '1w', '1H'])('refuses %j', (text) => {
    expect(isDuration(text)).toBe(false);
  });

  it.each([
    [400, '0.4s'],
    [9960, '10s'],
    [59_600, '1m'],
    [5_430_000, '1h30m'],
    [86_430_000, '1d'],
  ])('formats %d ms as %s', (milliseconds, text) => {
    expect(formatDuration(milliseconds)).toBe(text);
  });
});
