import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { startCluster } from '#sandbox';
import { RELEASES } from '#test';
import {
  getCpuSeconds,
  getChildCpuSeconds,
  getPercentile,
  printTable,
  waitUntilIdle,
} from './resource-usage.js';
import { TOOLS_BY_NAME, type Tool } from './upgrade/tools.js';
import { startDelay } from './upgrade/delay.js';
import { generateWorkload, loadUpstreamWorkload, type Workload } from './upgrade/workloads.js';

const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 1);
const TOOLS = process.env.BENCH_TOOLS?.split(',');

interface Setting {
  clusters: number;
  roundTrip?: number;
  tools: string[];
}

async function startSetup(contender: Tool, workload: Workload, roundTrip?: number) {
  const cluster = await startCluster();
  await cluster.api.create('/api/v1/namespaces', { metadata: { name: workload.product } });
  await contender.install(workload, cluster.kubeconfigPath());
  if (!roundTrip) return { cluster, kubeconfig: cluster.kubeconfigPath() };
  const delay = await startDelay(Number(new URL(cluster.server).port), roundTrip);
  const kubeconfig = `${cluster.kubeconfigPath()}.far`;
  await writeFile(
    kubeconfig,
    cluster.kubeconfig().replace(cluster.server, `https://127.0.0.1:${delay.port}`),
  );
  return { cluster, kubeconfig, delay };
}

/** Seconds of wall time, of the tool's CPU and of the API servers' CPU, on fresh control planes. */
async function measure(contender: Tool, workload: Workload, { clusters, roundTrip }: Setting) {
  const sites = await Promise.all(
    Array.from({ length: clusters }, () => startSetup(contender, workload, roundTrip)),
  );
  const kubeconfigs = sites.map(({ kubeconfig }) => kubeconfig);
  const { run, servers = [], stop } = await contender.enter(workload, kubeconfigs);
  const apiServers = sites.map(({ cluster }) => cluster.apiServer().pid);
  await waitUntilIdle([...apiServers, ...servers]);

  const read = () => [
    performance.now() / 1000,
    getCpuSeconds(servers) + getChildCpuSeconds(),
    getCpuSeconds(apiServers),
  ];
  const before = read();
  await run();
  const used = read().map((value, index) => value - before[index]);

  const versions = workload.releases.map(({ version }) => version);
  for (const { cluster } of sites) {
    const deployments = JSON.stringify((await cluster.api.get('/apis/apps/v1/deployments')).items);
    expect(versions.filter((version) => deployments.includes(`:${version}"`))).toEqual(versions.slice(-1));
  }
  await stop?.();
  for (const { delay } of sites) delay?.stop();
  await Promise.all(sites.map(({ cluster }) => cluster.stop()));
  return used;
}

async function compare(title: string, workload: Workload, setting: Setting) {
  const runs = new Map((TOOLS ?? setting.tools).map((tool) => [tool, [] as number[][]]));
  for (let round = 0; round < ROUNDS; round++)
    for (const [tool, own] of runs) own.push(await measure(TOOLS_BY_NAME[tool], workload, setting));
  const medians = (own: number[][] = []) =>
    [0, 1, 2].map((figure) =>
      getPercentile(
        own.map((run) => run[figure]),
        0.5,
      ),
    );
  const [ourWall, ourCpu] = medians(runs.get('fleetstep'));
  const rows = [...runs].map(([tool, own]) => {
    const [wall, cpu, servers] = medians(own);
    // The limit runs inside this process, beside the sandbox's kubelets, so its CPU cannot be told.
    const ofCpu = tool !== 'limit' && { 'CPU, s': cpu, 'our CPU over it': ourCpu / cpu };
    return [tool, { 'wall, s': wall, 'over our wall': wall / ourWall, 'API servers, s': servers, ...ofCpu }];
  });
  printTable(title, Object.fromEntries(rows));
}

const WORKLOADS: Record<string, () => Promise<Workload>> = {
  'small CRDs': () => generateWorkload(5),
  'large CRDs': () => generateWorkload(140),
  ...(RELEASES && {
    'Argo CD': () =>
      loadUpstreamWorkload(
        'argocd',
        (version) => join(RELEASES!, 'argo-cd', version, 'manifests/install.yaml'),
        ['v2.13.9', 'v2.14.21', 'v3.0.23', 'v3.1.16'],
      ),
  }),
};

const SETTINGS: Record<string, Setting> = {
  near: { clusters: 4, tools: ['kubectl', 'helm', 'limit', 'fleetstep'] },
  far: { clusters: 4, roundTrip: 50, tools: ['kubectl', 'helm', 'limit', 'fleetstep'] },
  // For CPU, of which Helm takes more than kubectl.
  eight: { clusters: 8, tools: ['kubectl', 'fleetstep'] },
};

for (const [where, setting] of Object.entries(SETTINGS)) {
  for (const [name, make] of Object.entries(WORKLOADS))
    it(`${where}: ${name}`, async () => compare(`${where}: ${name}`, await make(), setting));
}
