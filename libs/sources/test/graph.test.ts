import { afterAll, expect, test } from 'vitest';
import { HttpClient } from '#http';
import { buildCatalog, computeUpgradePath, resolveTarget } from '#versions';
import { fetchAvailableVersions } from '../src/registry.js';
import { startServer } from './support.js';

const buildGraph = (versions: string, edges: number[][], conditionalEdges?: object[]) => ({
  nodes: versions.split(' ').map((version) => ({ version })),
  edges,
  conditionalEdges,
});

const CHANNELS = {
  'fast-4.14': buildGraph('4.14.1 4.14.9', [[0, 1]]),
  'fast-4.15': buildGraph('4.15.7 4.15.2 4.14.9', [
    [2, 0],
    [2, 1],
    [1, 0],
  ]),
  // 4.15.7 has no outgoing edge, one edge skips a minor, and the edge to 4.16.5 is of both kinds.
  'fast-4.16': buildGraph(
    '4.15.2 4.16.3 4.16.5 4.14.9',
    [
      [0, 1],
      [1, 2],
      [3, 1],
    ],
    [{ edges: [{ from: '4.16.3', to: '4.16.5' }], risks: [{ name: 'SlowDisks' }] }],
  ),
};

const http = new HttpClient();
const service = await startServer((request, response, { searchParams: query }) => {
  if (request.headers.accept !== 'application/json' || query.get('arch') !== 'amd64')
    return response.writeHead(400).end();
  return response.end(JSON.stringify(CHANNELS[query.get('channel')] ?? { nodes: [], edges: [] }));
});
afterAll(() => Promise.all([http.close(), service.stop()]));

async function loadCatalog({ acceptRisks = [], skip = [], channel = 'fast' } = {}) {
  const versions = { graph: `${service.url}/graph?channel=${channel}` };
  const { offer: availability } = await fetchAvailableVersions(versions, {
    http,
    credentials: {},
    signal: AbortSignal.timeout(60_000),
  });
  const releases = Object.fromEntries(availability.versions.map((version) => [version, '']));
  return buildCatalog({
    name: 'ocp',
    skip,
    stops: [],
    versions,
    offer: availability,
    parts: [{ openshift: { acceptRisks }, source: { releases } }],
  });
}

test("merges the channels' graphs, and selects the newest patch with a route to the target in each minor", async () => {
  const merged = await loadCatalog();
  expect(resolveTarget(merged, 'latest')).toBe('4.16.3');
  expect(computeUpgradePath(merged, '4.14.1', '4.15.7')).toEqual(['4.14.9', '4.15.7']);
  expect(computeUpgradePath(merged, '4.14.1', '4.16.3')).toEqual(['4.14.9', '4.15.2', '4.16.3']);
  expect(() => computeUpgradePath(merged, '4.15.7', '4.16.3')).toThrow('has no path from ocp 4.15.7');
  expect(() => computeUpgradePath(merged, '4.14.2', '4.16.3')).toThrow('4.14.2 is not in the update graph');
});

test('follows a conditional edge only with its risks accepted, and never passes a skipped release', async () => {
  const [plain, accepting, skipping] = await Promise.all(
    [{}, { acceptRisks: ['SlowDisks'] }, { skip: ['4.15.2'] }].map(loadCatalog),
  );
  expect(() => computeUpgradePath(plain, '4.15.2', '4.16.5')).toThrow('acceptRisks: [SlowDisks]');
  expect(computeUpgradePath(accepting, '4.15.2', '4.16.5')).toEqual(['4.16.3', '4.16.5']);
  expect(() => computeUpgradePath(skipping, '4.14.9', '4.16.3')).toThrow('has no path');
});

test("prefers the cluster's own evaluation of an edge, and defers one that it cannot evaluate yet", async () => {
  const merged = await loadCatalog();
  expect(computeUpgradePath(merged, '4.16.3', '4.16.5', { '4.16.5': [] })).toEqual(['4.16.5']);
  expect(() => computeUpgradePath(merged, '4.16.3', '4.16.5', { '4.16.5': ['SlowDisks'] })).toThrow(
    '[SlowDisks]',
  );
  expect(() => computeUpgradePath(merged, '4.15.2', '4.16.3', { '4.16.3': ['LocalRisk'] })).toThrow(
    '[LocalRisk]',
  );
  expect(computeUpgradePath(merged, '4.15.2', '4.16.5', { '4.16.3': [] })).toEqual(['4.16.3', '4.16.5']);
  const universal = { ...merged, graph: { ...merged.graph, universalRisks: ['SlowDisks'] } };
  expect(() => computeUpgradePath(universal, '4.15.2', '4.16.5', { '4.16.3': [] })).toThrow('[SlowDisks]');
});

test('rejects a channel without releases', async () => {
  await expect(loadCatalog({ channel: 'stabel' })).rejects.toThrow('has no release. Check its channel');
});
