import type { Driver, PreparedHop, DriverContext } from '#drivers';
import {
  createRedactor,
  listNamedValues,
  redactDiffs,
  redactFields,
  RefusalError,
  type Redactor,
} from '#model';
import { isRecord, listConfidentialValues, getValueAt, type KubeObject } from '#objects';

/** The state that each driver context last read. Its Secrets can surface in any later call's text. */
const lastStates = new WeakMap<DriverContext, unknown>();

/**
 * The redactor for text about one part on one cluster. It knows the variables, the Helm values and the check
 * headers, and the Secrets in `driverData` (states and changes). It is built on first use.
 */
export function createPartRedactor(driverContext: DriverContext, driverData: unknown[] = []): Redactor {
  let redact: Redactor | undefined;
  return (text) =>
    (redact ??= buildRedactor(driverContext, [lastStates.get(driverContext), ...driverData]))(text);
}

function buildRedactor({ cluster, product, part }: DriverContext, driverData: unknown[]): Redactor {
  const objects = findObjects(driverData);
  const headers = part.checks?.map(({ http, prometheus }) => (http ?? prometheus)?.headers);
  // A driver keeps the values that it renders with in the `values` field of its state and of its change.
  const helmValues = [part.helm?.values, ...driverData.map((data) => getValueAt(data, 'values'))];
  const objectNames = objects.flatMap(({ metadata }) => [metadata.name, metadata.namespace]);
  return createRedactor({
    values: [
      ...listNamedValues([product.defaults, product.variables, cluster.variables, headers, helmValues]),
      ...objects.flatMap(listConfidentialValues),
    ],
    publicNames: [
      cluster.name,
      ...Object.values(cluster.labels),
      product.name,
      ...product.parts.flatMap(({ name, namespace, helm }) => [name, namespace, helm?.release]),
      // An invalid name never reaches the cluster, and can be any variable's value.
      ...objectNames.filter((name) => /^[-a-z\d.:]+$/.test(name ?? '')),
    ].filter((name) => name !== undefined),
  });
}

/** The Kubernetes objects at any depth of `root`. It does not descend into an object. */
function findObjects(root: unknown): KubeObject[] {
  const objects: KubeObject[] = [];
  // Iterating a Set also visits the entries that are added meanwhile, each once.
  const nodes = new Set([root]);
  for (const node of nodes) {
    if (typeof node !== 'object' || node === null || ArrayBuffer.isView(node)) continue;
    if (isKubeObject(node)) objects.push(node);
    else for (const child of node instanceof Map ? node.values() : Object.values(node)) nodes.add(child);
  }
  return objects;
}

function isKubeObject(node: unknown): node is KubeObject {
  return (
    isRecord(node) &&
    typeof node.apiVersion === 'string' &&
    typeof node.kind === 'string' &&
    isRecord(node.metadata)
  );
}

/** Wraps `driver` so that all the text that it returns, reports or throws is redacted. */
export function withRedaction(driver: Driver): Driver {
  return {
    ...driver,
    observe: (driverContext, ...rest) =>
      redactResult(driver.observe(driverContext, ...rest), createPartRedactor(driverContext)),
    probe: (driverContext, ...rest) =>
      redactResult(driver.probe(driverContext, ...rest), createPartRedactor(driverContext)),
    findRevert: async (driverContext, ...rest) =>
      driver.findRevert &&
      redactResult(driver.findRevert(driverContext, ...rest), createPartRedactor(driverContext)),
    check: (driverContext, changes, ...rest) =>
      redactResult(driver.check(driverContext, changes, ...rest), createPartRedactor(driverContext, changes)),

    async read(driverContext, ...rest) {
      const state = await driver.read(driverContext, ...rest).catch((error: unknown) => {
        throw redactError(error, createPartRedactor(driverContext));
      });
      lastStates.set(driverContext, state);
      return state;
    },

    prepare(driverContext, hop, state, ...rest) {
      try {
        const prepared = driver.prepare(driverContext, hop, state, ...rest);
        return redactPrepared(prepared, createPartRedactor(driverContext, [state, prepared.change]));
      } catch (error) {
        throw redactError(error, createPartRedactor(driverContext, [state]));
      }
    },

    async execute(driverContext, change, attempt) {
      const redact = createPartRedactor(driverContext, [change]);
      const report = (activity: string): void => attempt.report(redact(activity));
      const progress = await driver
        .execute(driverContext, change, { ...attempt, report })
        .catch((error: unknown) => {
          throw redactError(error, redact);
        });
      return progress.state === 'working' ? progress : redactFields(progress, redact);
    },
  };
}

async function redactResult<Result>(result: Promise<Result>, redact: Redactor): Promise<Result> {
  try {
    return redactFields(await result, redact);
  } catch (error) {
    throw redactError(error, redact);
  }
}

function redactPrepared(
  prepared: PreparedHop<unknown, unknown>,
  redact: Redactor,
): PreparedHop<unknown, unknown> {
  const { refusals, notes, warnings, irreversible } = prepared;
  const redacted = {
    ...redactFields({ refusals, notes, warnings, irreversible }, redact),
    diff: () => redactDiffs(prepared.diff(), redact),
  };
  // Copied by descriptor: `rollback` is a getter, and a plan must not pay for computing it.
  const descriptors = {
    ...Object.getOwnPropertyDescriptors(prepared),
    ...Object.getOwnPropertyDescriptors(redacted),
  };
  return Object.defineProperties({}, descriptors) as PreparedHop<unknown, unknown>;
}

/** Redacts `error` in place, because callers dispatch on its class. */
function redactError(error: unknown, redact: Redactor): unknown {
  if (error instanceof RefusalError) return new RefusalError(redactFields(error.refusal, redact));
  if (!(error instanceof Error)) return error;
  const message = redact(error.message);
  if (message === error.message) return error;
  error.stack = error.stack?.replace(error.message, () => message);
  return Object.defineProperty(error, 'message', { value: message, configurable: true });
}
