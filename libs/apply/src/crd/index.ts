export { applyCrd, revertCrd, finalizeCrd } from './apply.js';
export { checkCrd, listCrdPermissions } from './preflight.js';
