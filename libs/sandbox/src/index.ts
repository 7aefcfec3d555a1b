export { ApiError, type Json } from './api.js';
export type { AuditedRequest } from './audit.js';
export { makeCertificate } from './certificates.js';
export { startCluster, type ClusterOptions, type SandboxCluster } from './cluster.js';
export { freePort, listen } from './ports.js';
export { startProcess, temporaryDirectory, type Process } from './process.js';
export { outputOf, run, type RunOptions, type RunResult } from './run.js';
export { waitFor } from './wait.js';
export { installSample, sampleObjects, writeSampleProduct } from './sample.js';
