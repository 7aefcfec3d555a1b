import { defineConfig } from 'vitest/config';

/** These start no server and no other program. */
const UNIT_TESTS = [
  'libs/{model,versions,objects,planner,scheduler,rollouts,presentation}/test/**/*.test.ts',
  'libs/checks/test/url-and-placeholders.test.ts',
  'libs/kube/test/proxy.test.ts',
  'apps/cli/test/{render,rollout-flags}.test.ts',
];

export const baseConfig = {
  ssr: { resolve: { conditions: ['source'] } },
  test: {
    // Tests wait on real servers, which a busy machine slows many times over.
    testTimeout: 180_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 60_000 } },
    maxWorkers: 2,
  },
};
export const globalSetup = 'test/support/global-setup.ts';

const projects = [
  { name: 'unit', include: UNIT_TESTS },
  {
    name: 'integration',
    include: ['{apps,libs}/*/test/**/*.test.ts', 'test/simulation/*.test.ts', 'test/*.test.ts'],
    exclude: UNIT_TESTS,
    globalSetup,
  },
  { name: 'e2e', include: ['test/e2e/**/*.test.ts'], globalSetup },
  { name: 'upstream', include: ['test/upstream/*.test.ts'], globalSetup },
];

export default defineConfig({
  test: {
    maxWorkers: baseConfig.test.maxWorkers,
    projects: projects.map((project) => ({ ...baseConfig, test: { ...baseConfig.test, ...project } })),
  },
});
