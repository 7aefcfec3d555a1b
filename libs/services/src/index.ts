export type { CallerServices } from './auth/caller-services.js';
export { ServiceFactory } from './service-factory.js';
export { readPresets } from './presets.js';
export { refreshPresets } from './refresh-presets.js';
export type { ResourceService } from './resources.js';
