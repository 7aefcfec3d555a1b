import { describe, expect, it } from 'vitest';
import { formatImage, matchesObject, mirrorImage, parseImage } from '#objects';

describe('images', () => {
  it.each([
    ['redis', { repository: 'redis' }],
    ['registry.example.com:5000/app', { repository: 'registry.example.com:5000/app' }],
    ['registry.example.com:5000/app:v1', { repository: 'registry.example.com:5000/app', tag: 'v1' }],
    ['app@sha256:ab', { repository: 'app', digest: 'sha256:ab' }],
    ['app:v1@sha256:ab', { repository: 'app', tag: 'v1', digest: 'sha256:ab' }],
  ])('splits and joins %s', (image, parts) => {
    expect(parseImage(image)).toEqual(parts);
    expect(formatImage(parts)).toBe(image);
  });

  it.each([
    ['redis:7', 'mirror.example.com/docker/library/redis:7'],
    ['index.docker.io/team/app@sha256:ab', 'mirror.example.com/docker/team/app@sha256:ab'],
    ['docker.io/special/app:v1', 'special.example.com/app:v1'],
    ['docker.io/specialist/app:v1', 'mirror.example.com/docker/specialist/app:v1'],
    ['quay.io/team/app:v1', 'quay.io/team/app:v1'],
  ])('mirrors %s', (image, mirrored) => {
    const mirrors = { 'docker.io': 'mirror.example.com/docker/', 'docker.io/special': 'special.example.com' };
    expect(mirrorImage(image, mirrors)).toBe(mirrored);
  });
});

it.each([
  ['Deployment/web-1', true],
  ['Deployment/shop/web-*', true],
  ['*/*', true],
  ['Deployment/web', false],
  ['Deployment/other/web-1', false],
  ['Deployment/web-1*-1', false],
])('%s names Deployment/shop/web-1: %s', (pattern, matches) => {
  expect(matchesObject(pattern, { kind: 'Deployment', metadata: { namespace: 'shop', name: 'web-1' } })).toBe(
    matches,
  );
});
