import { join, resolve } from 'node:path';

export const ROOT = resolve(import.meta.dirname, '../..');
export const CLI = join(ROOT, 'dist/apps/cli/src/main.js');
export const SANDBOX_BUILD = join(ROOT, 'dist/libs/sandbox/src/index.js');

/** The directory of upstream releases. Tests that need it are skipped without it. */
export const RELEASES = process.env.FLEETSTEP_TEST_RELEASES && resolve(process.env.FLEETSTEP_TEST_RELEASES);
