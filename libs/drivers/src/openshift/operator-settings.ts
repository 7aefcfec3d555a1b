import type { KubeReader, KubeWriter } from '#kube';
import { type OperatorSettings, type OperatorView, UserError } from '#model';
import { type Crd, type KubeObject, getRecordsAt, getStorageVersion, getValueAt } from '#objects';
import { OPERATORS, getOperatorVersion } from './operators.js';

const CRDS = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' };
const GROUP = 'operator.openshift.io';
const LISTED_CONDITIONS = new Set(['Available', 'Progressing', 'Degraded', 'Upgradeable']);

/** Empty on a cluster that is not OpenShift. With `name`, returns only that operator, with its settings. */
export async function listOperators(reader: KubeReader, name?: string): Promise<OperatorView[]> {
  const operators = await reader.listAll({ ...OPERATORS, name });
  return Promise.all(
    operators.map(async (operator) => {
      const config = name ? await readOperatorConfig(reader, operator) : undefined;
      const conditions = getRecordsAt(operator, 'status', 'conditions') as OperatorView['conditions'];
      return {
        name: operator.metadata.name,
        version: getOperatorVersion(operator),
        conditions: conditions
          .filter(({ type }) => LISTED_CONDITIONS.has(type))
          .map(({ type, status, reason, message }) => ({
            type,
            status,
            reason,
            message: message?.slice(0, 500),
          })),
        settings: config && getSettings(config),
      };
    }),
  );
}

/** Patches the settings with the result of `computeSettings`. HTTP 409 means that they changed concurrently. */
export async function changeOperator(
  { reader, writer }: { reader: KubeReader; writer: KubeWriter },
  name: string,
  computeSettings: (current: OperatorSettings) => Promise<OperatorSettings>,
): Promise<void> {
  const operator = await reader.get({ ...OPERATORS, metadata: { name } });
  const config = operator && (await readOperatorConfig(reader, operator));
  if (!config) {
    const cause = operator
      ? `The operator ${name} has no settings in ${GROUP}`
      : `It has no operator ${name}`;
    throw new UserError('not-found', `${cause}. "fleetstep operator get" lists them.`);
  }
  const spec = await computeSettings(getSettings(config));
  if (Object.keys(spec).length > 0) await writer.patch(config, { spec });
}

/** An operator lists its own configuration among its related objects. */
async function readOperatorConfig(reader: KubeReader, operator: KubeObject): Promise<KubeObject | undefined> {
  const defaultResource = `${operator.metadata.name.replaceAll('-', '')}s`;
  const related = getRecordsAt(operator, 'status', 'relatedObjects').filter(
    ({ group, name, namespace }) => String(group).endsWith(GROUP) && name && !namespace,
  );
  const {
    group = GROUP,
    resource = defaultResource,
    name = 'cluster',
  } = related.find((entry) => entry.resource === defaultResource) ?? related[0] ?? {};
  const crd = await reader.get({ ...CRDS, metadata: { name: `${String(resource)}.${String(group)}` } });
  if (!crd) return undefined;
  const kind = String(getValueAt(crd, 'spec', 'names', 'kind'));
  return reader.get({
    apiVersion: `${String(group)}/${getStorageVersion(crd as Crd)}`,
    kind,
    metadata: { name: String(name) },
  });
}

function getSettings(config: KubeObject): OperatorSettings {
  const { logLevel, operatorLogLevel, managementState } = (config.spec ?? {}) as OperatorSettings;
  return {
    logLevel: logLevel || 'Normal',
    operatorLogLevel: operatorLogLevel || 'Normal',
    managementState: managementState || 'Managed',
  };
}
