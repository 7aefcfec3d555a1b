import { createNodesDriver } from '#drivers/nodes';
import { resolveProduct } from '#model';
import { createHop, createDriverHarness } from '../../../libs/drivers/test/driver-harness.js';
import { createPlanFile, MID, NEW, OLD } from './fake-nodes.js';

export const UP = createHop(OLD, MID);
export const PATCH = createHop('earlier', 'noble');
export const getRefusals = async (subject, hops = [UP]) =>
  (await subject.plan(hops)).refusals.map(({ code, message }) => `${code}: ${message}`);

/** Products of Plans, each with the nodes driver on one cluster. */
export function createProductFixtures(connection) {
  function createFixture(spec, { name = 'k3s', via = connection, mirrors = {} } = {}) {
    const product = resolveProduct(
      { apiVersion: 'fleetstep/v1', kind: 'Product', metadata: { name }, spec },
      new Map(),
    );
    const [part] = product.parts;
    const driverContext = {
      cluster: { name: 'edge', labels: {}, roles: [], variables: {}, mirrors },
      product,
      part: part!,
      siblings: product.parts,
      options: {},
      reader: via.reader,
    };
    return createDriverHarness(createNodesDriver(), driverContext, (guard) => via.writer(guard));
  }
  const kubelets = (...plans) =>
    createFixture({ version: 'kubelet', versions: [MID, NEW], nodes: [createPlanFile(...plans)] });
  const byHash = (...objects) => createFixture({ nodes: [createPlanFile(...objects)] }, { name: 'os' });
  return { subjectOf: createFixture, kubelets, byHash };
}
