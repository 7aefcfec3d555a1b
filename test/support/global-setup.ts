import { ensureExecutables } from '../../libs/sandbox/src/executables.js';

export default () => ensureExecutables('kustomize', 'helm');
