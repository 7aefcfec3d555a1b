import { buildDeployment } from './fixtures.js';

export const createApi = (version: string, shape?: any) => buildDeployment('api', version, shape);
export const withEnvFrom = (name: string) => ({ container: { envFrom: [{ configMapRef: { name } }] } });
export const getPodNames = async (s: any, app: string) =>
  (await s.list('v1', 'Pod'))
    .filter(({ metadata }) => metadata.labels.app === app && !metadata.deletionTimestamp)
    .map(({ metadata }) => metadata.name);
