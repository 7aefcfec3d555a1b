import { mergeObject, type MergeOptions } from '#objects';

export const POD = 'spec.template.spec';
export const APP = `${POD}.containers[app]`;

export const buildObject = (kind: string, fields: any, apiVersion = 'v1') => ({
  apiVersion,
  kind,
  ...fields,
  metadata: { name: 'x', ...fields.metadata },
});
export const buildDeployment = (container: any, pod: any = {}, spec: any = {}) =>
  buildObject(
    'Deployment',
    { spec: { ...spec, template: { spec: { containers: [{ name: 'app', ...container }], ...pod } } } },
    'apps/v1',
  );

export function mergeSides<T>(build: (side: T) => any, [base, next, live]: T[], options?: MergeOptions) {
  const merged = mergeObject({ base: build(base!), next: build(next!), live: build(live!) }, options);
  return { ...merged, object: merged.object as any, paths: merged.conflicts.map(({ path }) => path) };
}
export const getContainer = ({ object: buildObject }: any) => buildObject.spec.template.spec.containers[0];
