import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { createKubeClient, type KubeClient } from '#kube';
import { assessHealth, isWorkload } from '#objects';
import { getCommandOutput, createTemporaryDirectory, type Json } from '#sandbox';
import { startHub } from '#test';
import { isCrd, type Release, type Workload } from './workloads.js';

export interface ToolRun {
  run(): Promise<unknown>;
  /** Long-running processes whose CPU counts as the tool's. */
  servers?: number[];
  stop?(): Promise<unknown>;
}

export interface Tool {
  /** Puts the first release on one cluster, as this tool's users would have. */
  install(workload: Workload, kubeconfig: string): Promise<unknown>;
  enter(workload: Workload, kubeconfigs: string[]): Promise<ToolRun>;
}

const home = createTemporaryDirectory('home').path;

function createScriptTool(name: string): Tool {
  const run = ({ product }: Workload, releases: Release[], kubeconfig: string) =>
    getCommandOutput(
      'bash',
      [join(import.meta.dirname, name), product, ...releases.map(({ releaseDirectory }) => releaseDirectory)],
      {
        env: { PATH: process.env.PATH, HOME: home, KUBECONFIG: kubeconfig },
      },
    );
  return {
    install: (workload, kubeconfig) => run(workload, workload.releases.slice(0, 1), kubeconfig),
    async enter(workload, kubeconfigs) {
      // Whoever upgrades a cluster has talked to it before, and has its discovery cached.
      const env = { PATH: process.env.PATH, HOME: home };
      for (const file of kubeconfigs)
        await getCommandOutput('kubectl', ['--kubeconfig', file, 'get', 'ns'], { env });
      return {
        run: () => Promise.all(kubeconfigs.map((each) => run(workload, workload.releases.slice(1), each))),
      };
    },
  };
}

const kubectl = createScriptTool('kubectl.sh');

const fleetstep: Tool = {
  install: kubectl.install,
  async enter({ product, directory, releases }, kubeconfigs) {
    const hub = await startHub({ env: { NODE_OPTIONS: process.env.BENCH_NODE_OPTIONS } });
    for (const [index, file] of kubeconfigs.entries())
      await hub.ok(['cluster', 'add', `c${index}`, '--kubeconfig', file]);
    const spec = { source: { directory }, namespace: product, files: ['crds.yaml', 'rest.yaml'] };
    await hub.apply({ kind: 'Product', metadata: { name: product }, spec });
    const to = releases.at(-1)!.version;
    return {
      // The scripts have no canary, and work on all clusters at once.
      run: () => hub.ok(`upgrade ${product} --to ${to} --yes --no-canary --concurrency 100%`),
      servers: [hub.process().pid, Number(await readFile(join(hub.data, 'redis/redis.pid'), 'utf8'))],
      stop: hub.stop,
    };
  },
};

/** Only the changed objects, over one connection, with readiness from a watch and no checks. */
const limit: Tool = {
  install: kubectl.install,
  async enter({ product, releases }, kubeconfigs) {
    const hops = releases
      .slice(1)
      .map(({ objects }, index) =>
        objects.filter((next) => !releases[index].objects.some((old) => isDeepStrictEqual(old, next))),
      );
    const connections = await Promise.all(
      kubeconfigs.map(async (file) => createKubeClient(await readFile(file, 'utf8'))),
    );
    const upgrade = async (connection: KubeClient) => {
      const applyAll = (objects: Json[]) =>
        Promise.all(objects.map((object) => apply(connection, product, object)));
      for (const changed of hops) {
        await applyAll(changed.filter(isCrd));
        await applyAll(changed.filter((object) => !isCrd(object)));
        const kinds = new Set(changed.filter(isWorkload).map(({ kind }) => kind));
        await connection.reader.until(
          [...kinds].map((kind) => ({ apiVersion: 'apps/v1', kind, namespace: product })),
          (found) => found.flat().every((each) => assessHealth(each).state === 'healthy') || undefined,
          { timeout: 600_000 },
        );
      }
    };
    return {
      run: () => Promise.all(connections.map(upgrade)),
      stop: () => Promise.all(connections.map((connection) => connection.close())),
    };
  },
};

async function apply({ reader, writer }: KubeClient, namespace: string, object: Json) {
  const { group, plural, namespaced } = (await reader.resource(object))!;
  const scope = namespaced ? `/namespaces/${namespace}` : '';
  await writer(() => {}).forward(
    {
      method: 'PATCH',
      path: `/${group ? 'apis' : 'api'}/${object.apiVersion}${scope}/${plural}/${object.metadata.name}`,
      query: { fieldManager: 'kubectl', force: 'true' },
      contentType: 'application/apply-patch+yaml',
      body: Buffer.from(JSON.stringify(object)),
    },
    async ({ body }) => void (await body.toArray()),
  );
}

export const TOOLS_BY_NAME: Record<string, Tool> = {
  kubectl,
  helm: createScriptTool('helm.sh'),
  limit,
  fleetstep,
};
