import { UserError, type ClusterResult, type OperatorChange, type OperatorView } from '#model';
import {
  renderClusterTable,
  toFlagError,
  toSingleLine,
  parseSelectorFlags,
  truncateText,
  formatUtc,
  type SelectorOptions,
} from '#presentation';
import { connectToHub } from '../hub-client.js';
import { EXIT } from '../exit-codes.js';
import { printOutput, printWarning, type OutputOptions } from '../output.js';
import { renderClusterErrors, flattenClusterResults } from '../render/cluster-results.js';

type Options = OutputOptions & SelectorOptions;

export async function getOperators(name: string | undefined, options: Options): Promise<number> {
  return printOperators(
    await connectToHub().listOperators({ name, labelSelector: parseSelectorFlags(options) }),
    'Not read:',
    options,
  );
}

export async function setOperator(
  name: string,
  options: Options & OperatorChange & { all?: true },
): Promise<number> {
  const { logLevel, operatorLogLevel, managementState } = options;
  if (!logLevel && !operatorLogLevel && !managementState)
    throw new UserError(
      'invalid',
      'Nothing to set. Pass --log-level, --operator-log-level or --management-state.',
    );
  const results = await connectToHub()
    .setOperator(
      name,
      { logLevel, operatorLogLevel, managementState, for: options.for },
      { labelSelector: parseSelectorFlags(options), all: options.all },
    )
    .catch((error: unknown) => {
      throw toFlagError(error, { for: '--for' }, 0);
    });
  const code = await printOperators(results, 'Not changed:', options);
  return results.some(({ items }) => items.length > 0) ? code : EXIT.failed;
}

async function printOperators(
  results: ClusterResult<OperatorView>[],
  errorTitle: string,
  options: Options,
): Promise<number> {
  const wide = options.output === 'wide';
  const { items, faults } = flattenClusterResults(results);
  if (items.length + faults.length === 0) printWarning('No selected cluster has such an OpenShift operator.');
  const status =
    (type: string) =>
    ({ conditions }: OperatorView): string | undefined =>
      conditions.find((condition) => condition.type === type)?.status;
  const columns: Record<string, (operator: OperatorView) => string | undefined> = {
    OPERATOR: ({ name }) => name,
    VERSION: ({ version }) => version,
    AVAILABLE: status('Available'),
    PROGRESSING: status('Progressing'),
    DEGRADED: status('Degraded'),
    LOG: ({ settings }) => settings?.logLevel,
    'OPERATOR LOG': ({ settings }) => settings?.operatorLogLevel,
    STATE: ({ settings }) => settings?.managementState,
    UNTIL: ({ revertsAt }) => revertsAt && formatUtc(revertsAt),
    MESSAGE: (operator) => truncateText(getUnhealthyMessage(operator), wide ? Infinity : 60),
  };
  await printOutput(options, { items, faults }, () => [
    ...renderClusterTable(columns, items, wide),
    ...renderClusterErrors(errorTitle, faults, wide),
  ]);
  return faults.length > 0 ? EXIT.failed : EXIT.done;
}

function getUnhealthyMessage({ conditions }: OperatorView): string {
  const unhealthyCondition = conditions.find(
    ({ type, status }) => type !== 'Progressing' && status === (type === 'Degraded' ? 'True' : 'False'),
  );
  return toSingleLine(unhealthyCondition?.message ?? unhealthyCondition?.reason ?? '');
}
