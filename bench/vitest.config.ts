import { defineConfig } from 'vitest/config';
import { baseConfig, globalSetup } from '../vitest.config.js';

export default defineConfig({
  ...baseConfig,
  test: {
    ...baseConfig.test,
    globalSetup,
    include: ['bench/*.bench.ts'],
    testTimeout: 1_800_000,
    disableConsoleIntercept: true,
  },
});
