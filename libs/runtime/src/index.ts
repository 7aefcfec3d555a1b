export { isCommandAllowed, readLeaseTtlMs, readRetentionMs } from './config.js';
export { decodeKey, readEncryptionKey } from './encryption-key.js';
export { createLogger, watchLogLevel } from './logger.js';
export { runPeriodically } from './run-periodically.js';
