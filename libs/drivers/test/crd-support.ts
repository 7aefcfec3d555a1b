import { createKubeClient } from '#kube';
import { planCrd } from '#objects';
import { startCluster, waitFor } from '#sandbox';
import { applyCrd, checkCrd, revertCrd, finalizeCrd } from '../../apply/src/crd/index.js';
import { waitUntilHealthy } from '../../apply/src/health/index.js';

export const TEXT = { type: 'string' };
export const NUMBER = { type: 'integer' };

export function createObjectSchema(properties, rest = {}) {
  return { type: 'object', properties, ...rest };
}

/** `versions` maps each name to its spec's schema. `*` marks the storage version, and `-` one that is not served. */
export function createVersionedCrd(group, versions, conversion?) {
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `things.${group}.example.com` },
    spec: {
      group: `${group}.example.com`,
      scope: 'Cluster',
      names: { kind: 'Thing', listKind: 'ThingList', plural: 'things', singular: 'thing' },
      versions: Object.entries(versions).map(([name, spec]) => ({
        name: name.replace(/[*-]/g, ''),
        served: !name.includes('-'),
        storage: name.includes('*'),
        schema: { openAPIV3Schema: createObjectSchema({ spec }) },
      })),
      ...(conversion && { conversion }),
    },
  };
}

/** Starts a control plane, and exposes the steps of a CRD's hop as the manifests driver runs them. */
export async function startCrdHarness() {
  const cluster = await startCluster({ controllers: false });
  const connection = createKubeClient(cluster.kubeconfig());
  const { reader } = connection;
  const writer = connection.writer(() => {});
  const attempt = { writer, timeout: 60_000, signal: new AbortController().signal, report() {} };
  const live = (crd) => reader.get(crd);
  const path = (crd, version, name?) => `/apis/${crd.spec.group}/${version}/things${name ? `/${name}` : ''}`;

  /** The server briefly rejects requests while it reloads a CRD. */
  const request = (...call) =>
    waitFor('the CRD to be reloaded', () =>
      cluster.api.request(...call).catch((error) => {
        if (![429, 503].includes(error.status)) throw error;
      }),
    );

  async function apply(target, overrides = {}) {
    const before = await live(target);
    const plan = planCrd(before, target);
    const written = await applyCrd(reader, before, target, { ...attempt, ...overrides });
    const health = await waitUntilHealthy(reader, [written], attempt);
    if (health.state !== 'healthy') throw new Error(health.reason);
    return { ...plan, rollback: JSON.parse(JSON.stringify(plan.rollback)) };
  }
  const finalize = (target, overrides = {}) => finalizeCrd(reader, target, { ...attempt, ...overrides });

  return {
    cluster,
    connection,
    live,
    path,
    apply,
    settle: finalize,
    async hop(target) {
      const plan = await apply(target);
      if (plan.needsFinalize) await finalize(target);
      return plan;
    },
    revert: (rollback) => revertCrd(reader, rollback, attempt),
    check: async (...targets) =>
      checkCrd(
        reader,
        await live(targets[0]),
        targets,
        targets.map((_, index) => `v1.${index + 1}.0`),
      ),
    create: (crd, version, name, spec) =>
      request('POST', path(crd, version), {
        apiVersion: `${crd.spec.group}/${version}`,
        kind: 'Thing',
        metadata: { name },
        spec,
      }),
    read: (crd, version, name) => request('GET', path(crd, version, name)),
    serverSideApply: (crd, version, name, spec, manager) =>
      request(
        'PATCH',
        `${path(crd, version, name)}?fieldManager=${manager}&force=true`,
        { apiVersion: `${crd.spec.group}/${version}`, kind: 'Thing', metadata: { name }, spec },
        'application/apply-patch+yaml',
      ),
    /** Versions in the notation of `createVersionedCrd`, then those in which objects may be stored. */
    async shape(crd) {
      const { spec, status } = await live(crd);
      const versions = spec.versions.map(
        ({ name, served, storage }) => name + (storage ? '*' : '') + (served ? '' : '-'),
      );
      return `${versions.sort().join(' ')}, stored ${status.storedVersions.join(' ')}, ${spec.conversion.strategy}`;
    },
    requestsFor: async (crd) => (await cluster.requests()).filter(({ group }) => group === crd.spec.group),
    async stop() {
      await connection.close();
      await cluster.stop();
    },
  };
}

/** A real webhook, for which v1's `size` is v2's `replicas`. */
export async function startConversionWebhook(harness, group) {
  const state = { up: true };
  const hook = await harness.cluster.serveWebhook(`${group}.demo.svc`, {
    convert({ spec: { size, replicas, ...spec } = {}, ...object }, apiVersion) {
      if (!state.up) throw new Error('the webhook is down');
      return {
        ...object,
        spec: { ...spec, [apiVersion.endsWith('/v1') ? 'size' : 'replicas']: size ?? replicas },
      };
    },
  });
  const conversion = (caBundle = hook.caBundle) => ({
    strategy: 'Webhook',
    webhook: {
      conversionReviewVersions: ['v1'],
      clientConfig: { caBundle, service: { namespace: 'demo', name: group, port: 443 } },
    },
  });
  return Object.assign(state, { conversion, caBundle: hook.caBundle });
}
