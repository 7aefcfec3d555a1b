import { isCredentialName, listNamedValues, type NamedValue } from '#model';
import { getPodSpec } from './image.js';
import { getGroupKind, type KubeObject, getRecordsAt } from './object.js';

/** A Secret's data, decoded; or a pod template's literal env values that are named like credentials. */
export function listConfidentialValues(object: KubeObject): NamedValue[] {
  if (getGroupKind(object) === 'Secret') {
    const decoded = listNamedValues(object.data).map(([name, value]): NamedValue => [
      name,
      Buffer.from(value, 'base64').toString(),
    ]);
    return [...decoded, ...listNamedValues(object.stringData)];
  }
  return listContainerRecords(object)
    .flatMap((container) => getRecordsAt(container, 'env'))
    .flatMap(({ name, value }) =>
      isCredentialName(String(name)) ? listNamedValues(value, String(name)) : [],
    );
}

/** The names of the Secrets that the containers of a Pod or a workload read as env or as volumes. */
export function listReferencedSecrets(object: KubeObject): string[] {
  const containers = listContainerRecords(object);
  const fields = listNamedValues([
    containers.map(({ env, envFrom }) => [env, envFrom]),
    getPodSpec(object)?.volumes,
  ]);
  const references = fields.filter(([path]) =>
    /\.(?:secret(?:Key)?Ref\.name|secret\.(?:name|secretName))$/.test(path),
  );
  return [...new Set(references.map(([, name]) => name))];
}

function listContainerRecords(object: KubeObject): Record<string, unknown>[] {
  return ['initContainers', 'containers'].flatMap((field) => getRecordsAt(getPodSpec(object), field));
}
