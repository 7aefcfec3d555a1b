export { startEngine, type Engine, type EngineOptions } from './engine.js';
export { withRedaction } from './redaction.js';
