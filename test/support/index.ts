export { createOpenCrd } from './crd.js';
export { runCli, startCli, startHub, type TestHub } from './hub.js';
export { CLI, RELEASES, ROOT, SANDBOX_BUILD } from './paths.js';
export { isAlive } from './processes.js';
export { startValkey, type Valkey } from '#sandbox';
