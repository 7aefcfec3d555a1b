import { expect, onTestFinished, test } from 'vitest';
import { AggregatedApiError, isServerUnavailable } from '#kube';
import { CONFIG_MAPS, openClient, startServer } from './server.js';
import { buildConfigMap, startGateway } from './support.js';

const { cluster, connection } = await startServer();

/** A connection on which the first `failureCount` attempts of each request get `status`. */
async function openFaultyClient(status: number, failureCount: number, options?: object) {
  const attemptCounts = new Map<string, number>();
  const gateway = await startGateway(cluster, ({ method, url }, response) => {
    const attemptCount = (attemptCounts.get(method + url) ?? 0) + 1;
    attemptCounts.set(method + url, attemptCount);
    if (attemptCount <= failureCount) response.writeHead(status).end();
  });
  onTestFinished(gateway.stop);
  return openClient(gateway.kubeconfig, options);
}

test.for([500, 503])('a %i on discovery, a list or a write is retried', async (status) => {
  const { reader, writer } = await openFaultyClient(status, 2);
  const name = `after-${status}`;
  await writer(() => {}).create(buildConfigMap(name));
  expect(await reader.listAll({ ...CONFIG_MAPS, name })).toHaveLength(1);
});

test('an outage of the API server is distinguished from an aggregated API that is down', async () => {
  const { reader } = await openFaultyClient(503, Infinity, { timeouts: { retry: 100 } });
  const type = { apiVersion: 'metrics.example.com/v1', kind: 'Metric' };
  await cluster.api.create('/apis/apiregistration.k8s.io/v1/apiservices', {
    metadata: { name: 'v1.metrics.example.com' },
    spec: {
      group: 'metrics.example.com',
      version: 'v1',
      groupPriorityMinimum: 100,
      versionPriority: 100,
      service: { namespace: 'default', name: 'missing' },
    },
  });
  await expect
    .poll(() => connection.reader.resource(type).catch((error) => error))
    .toBeInstanceOf(AggregatedApiError);
  await expect(reader.resource(type)).rejects.toSatisfy(isServerUnavailable);
});
