export { runWorker, startWorker } from './run-worker.js';
