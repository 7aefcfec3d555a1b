import { expect, it } from 'vitest';
import { rolloutSpecSchema } from '#model';
import { createProgram } from '../src/program/program.js';
import { buildRolloutFromFlags } from '../src/rollout-flags.js';

it('has a flag for every field of a Rollout', async () => {
  const plan = createProgram().commands.find((command) => command.name() === 'plan')!;
  plan.parseOptions([
    ...'--to 1.10 --from 1.9.x -l a=b -l !c --stage s:a=b --concurrency 5 --max-failures 1 --on-failure halt --hop-timeout 1m'.split(
      ' ',
    ),
    ...'--no-canary --install --skip-blocked --allow-unhealthy --assume-version 1.2.0 --ignore-skew m1,m2'.split(
      ' ',
    ),
    ...'--prefer local --resolve'.split(' '),
    '{object: Deployment/web, prefer: release}',
    ...'--allow-empty s --accept incompatible'.split(' '),
  ]);
  const { spec } = await buildRolloutFromFlags('mesh', plan.opts());
  expect(Object.keys(spec).sort()).toEqual(Object.keys(rolloutSpecSchema.shape).sort());
  expect(rolloutSpecSchema.parse(spec)).toMatchObject({
    to: '1.10',
    clusterSelector: 'a=b,!c',
    concurrency: 5,
    canary: false,
    ignoreSkew: ['m1', 'm2'],
    stages: [{ name: 's', allowEmpty: true }],
    accept: [{ code: 'incompatible' }],
    resolve: [{ object: 'Deployment/web', prefer: 'release' }],
  });
});
