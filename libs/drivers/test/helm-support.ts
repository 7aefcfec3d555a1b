import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll } from 'vitest';
import { createHelmDriver } from '#drivers/helm';
import { createKubeClient, type KubeClient } from '#kube';
import { packRelease, resolveProduct } from '#model';
import { assessHealth } from '#objects';
import { ReleaseRenderer } from '#releases';
import {
  getCommandOutput,
  type SandboxCluster,
  startCluster,
  createTemporaryDirectory,
  waitFor,
} from '#sandbox';
import { BROKEN, NEW, OLD, type DriverFixture } from './driver-contract.js';
import { buildConfigMap, buildDeployment } from './fixtures.js';
import { createDriverHarness } from './driver-harness.js';

/** A chart's files. An object is written as JSON, in which Go templates work as in any text. */
export type ChartFiles = Record<string, unknown>;

export interface Setup {
  charts: (namespace: string) => Record<string, ChartFiles>;
  product?: any;
  variables?: Record<string, string>;
}

export const toTemplates = (...objects: unknown[]): ChartFiles =>
  Object.fromEntries(objects.map((object, index) => [`templates/${index}.yaml`, object]));

/** One control plane for the file, on which each scenario has a namespace and a release of its name. */
export function useCharts() {
  const shared = {} as { cluster: SandboxCluster; admin: KubeClient; folder: any; kubeconfig: string };
  beforeAll(async () => {
    shared.cluster = await startCluster();
    shared.admin = createKubeClient(shared.cluster.kubeconfig());
    shared.folder = await createTemporaryDirectory('charts');
    shared.kubeconfig = await shared.cluster.kubeconfigPath('sandbox');
  });
  afterAll(async () => {
    await shared.admin?.close();
    await shared.cluster?.stop();
    await shared.folder?.remove();
  });
  let count = 0;

  return async (setup: Setup) => {
    const { cluster: sandbox, admin } = shared;
    const namespace = `helm-${String(++count).padStart(2, '0')}`;
    const getChartDirectory = (version: string) => join(shared.folder.path, namespace, version);
    const packed = new Map<string, ReturnType<typeof packRelease>>();
    for (const [version, chart] of Object.entries(setup.charts(namespace))) {
      const all = { 'Chart.yaml': { apiVersion: 'v2', name: 'app', version }, ...chart };
      const files = new Map<string, Buffer>();
      for (const [path, content] of Object.entries(all)) {
        files.set(path, Buffer.from(typeof content === 'string' ? content : JSON.stringify(content)));
        await mkdir(dirname(join(getChartDirectory(version), path)), { recursive: true });
        await writeFile(join(getChartDirectory(version), path), files.get(path)!);
      }
      packed.set(version, packRelease(files));
    }
    const releases = Object.fromEntries([...packed].map(([version, { digest }]) => [version, digest]));
    const driver = createHelmDriver(
      new ReleaseRenderer((setupOptions) =>
        [...packed.values()].find(({ digest }) => digest === setupOptions)!.bundle(),
      ),
    );
    const using = (extra: any = {}, options = {}) => {
      const spec = { source: { directory: '.', releases }, namespace, helm: {}, ...setup.product, ...extra };
      const product = resolveProduct(
        { apiVersion: 'fleetstep/v1', kind: 'Product', metadata: { name: namespace }, spec },
        new Map(),
      );
      const cluster = { name: 'one', labels: {}, roles: [], variables: setup.variables ?? {}, mirrors: {} };
      const driverContext = { cluster, product, part: product.parts[0]!, siblings: product.parts, options };
      return createDriverHarness(driver, { ...driverContext, reader: admin.reader }, (guard) =>
        admin.writer(guard),
      );
    };

    /** Runs Helm as a user would. */
    const helm = (command: string, ...args: string[]) =>
      getCommandOutput('env', [
        `HOME=${join(shared.folder.path, namespace)}`,
        'helm',
        ...command.split(' '),
        namespace,
        ...args,
        `--namespace=${namespace}`,
        `--kubeconfig=${shared.kubeconfig}`,
      ]);
    const list = (apiVersion: string, kind: string): Promise<any[]> =>
      admin.reader.listAll({ apiVersion, kind, namespace });
    const waitUntilHealthy = () =>
      waitFor('the workloads', async () =>
        (await list('apps/v1', 'Deployment')).every((object) => assessHealth(object).state === 'healthy'),
      );
    await sandbox.api.create('/api/v1/namespaces', { metadata: { name: namespace } });

    return {
      ...using(),
      using,
      sandbox,
      namespace,
      folderOf: getChartDirectory,
      helm,
      list,
      settle: waitUntilHealthy,
      async install(version: string, ...flags: string[]) {
        // Helm waits for the CRDs of crds/ to be established, but not for discovery. It fails before any other write.
        await waitFor('Helm to find the kinds of crds/', () =>
          helm('install', getChartDirectory(version), '--disable-openapi-validation', ...flags).catch(
            (error) => {
              if (!error.message.includes('no matches for kind')) throw error;
            },
          ),
        );
        await sandbox.served();
        await waitUntilHealthy();
      },
      get: ({ apiVersion, kind, metadata }: any): Promise<any> =>
        admin.reader.get({ apiVersion, kind, metadata: { namespace, ...metadata } }),
      history: async () =>
        JSON.parse(await helm('history', '-o', 'json')).map(({ chart, status }: any) => `${chart} ${status}`),
      writes: async () =>
        (await sandbox.writes()).filter(
          (write) => write.user === 'fleetstep' && `${write.namespace} ${write.name}`.includes(namespace),
        ),
    };
  };
}

export const getFirstContainer = (live: any) => live.spec.template.spec.containers[0];
export const withAnnotations = (object: any, annotations: any) => ({
  ...object,
  metadata: { ...object.metadata, annotations },
});
export const createWebDeployment = (version: string, container = {}, shape = {}) =>
  buildDeployment('web', version, { container, ...shape });
const broken = createWebDeployment(NEW, { image: 'example.com/crash-loop:v1' });

export async function createHelmFixture(scenario: ReturnType<typeof useCharts>): Promise<DriverFixture> {
  const subject = await scenario({
    charts: () => ({
      [OLD]: toTemplates(createWebDeployment(OLD, { args: ['--old'] }), buildConfigMap('dropped')),
      [NEW]: toTemplates(
        createWebDeployment(NEW, { env: [{ name: 'NEW', value: '1' }] }),
        buildConfigMap('added'),
      ),
      [BROKEN]: toTemplates(broken, buildConfigMap('added')),
    }),
  });
  let crashCount = 0;
  return {
    ...subject,
    // Helm restarts from its first write, so each attempt allows more writes than the last, up to a whole run.
    dyingWriter: () => subject.dyingWriter([1, 3, 5, 100][crashCount++ % 4]!),
    writeCount: async () => (await subject.writes()).length,
    snapshot: async () => ({
      maps: (await subject.list('v1', 'ConfigMap'))
        .map(({ metadata }) => metadata.name)
        .filter((name) => !name.includes('.')),
      specs: (await subject.list('apps/v1', 'Deployment')).map(({ spec }) => spec),
    }),
    async sabotage() {
      const change = { spec: { template: { spec: { containers: [getFirstContainer(broken)] } } } };
      await subject.sandbox.api.patch(
        `/apis/apps/v1/namespaces/${subject.namespace}/deployments/web`,
        change,
      );
    },
  };
}
