export { ReleaseRenderer, type RenderRequest } from './release-renderer.js';
export { listPatchDocuments, type PatchDocument, selectPatches } from './patches.js';
export { findKustomize } from './kustomize/run-kustomize.js';
