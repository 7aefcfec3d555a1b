import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vite';

const resolvePath = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

export default defineConfig({
  root: resolvePath('.'),
  // Relative, so that a proxy may serve the hub under a path.
  base: './',
  logLevel: 'warn',
  resolve: {
    // Not the "source" condition, which some packages in node_modules also have.
    alias: {
      '#client': resolvePath('../../libs/client/src/index.ts'),
      '#model/core': resolvePath('../../libs/model/src/core.ts'),
      '#presentation/view-models': resolvePath('../../libs/presentation/src/view-models/index.ts'),
    },
  },
  build: {
    outDir: resolvePath('../../dist/apps/web'),
    // A running hub may serve this directory, so files keep their names and are overwritten, never deleted.
    emptyOutDir: false,
    license: { fileName: 'licenses.md' },
    modulePreload: false,
    reportCompressedSize: false,
    rolldownOptions: {
      output: {
        entryFileNames: 'assets/app.js',
        assetFileNames: 'assets/app[extname]',
        codeSplitting: false,
      },
      // Ignores React's server component directives, which do not apply here.
      onLog: (level, log, handle) => void (log.code === 'MODULE_LEVEL_DIRECTIVE' || handle(level, log)),
    },
  },
});
