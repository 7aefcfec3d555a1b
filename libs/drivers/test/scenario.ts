import { afterAll, beforeAll } from 'vitest';
import { createManifestsDriver } from '#drivers/manifests';
import { createKubeClient, type KubeClient } from '#kube';
import { packRelease, resolveProduct } from '#model';
import { assessHealth, isWorkload } from '#objects';
import { ReleaseRenderer } from '#releases';
import { type SandboxCluster, startCluster, waitFor } from '#sandbox';
import { createHop, createDriverHarness } from './driver-harness.js';

export const [V1, V2, V3] = ['v1.0.0', 'v1.1.0', 'v1.2.0'];
export const UPGRADE_HOP = createHop(V1, V2);

export interface Setup {
  /** Version to objects, or to files of objects. It is given the scenario's own namespace. */
  releases: (namespace: string) => Record<string, any>;
  /** The version that kubectl installs, or false. Default: V1. */
  installed?: string | false;
  product?: any;
  cluster?: any;
}

/** One control plane for the file, on which each scenario has a namespace to itself. */
export function useScenarios() {
  const shared = {} as { cluster: SandboxCluster; admin: KubeClient; restricted: KubeClient };
  beforeAll(async () => {
    shared.cluster = await startCluster({ auditBodies: true });
    shared.admin = createKubeClient(shared.cluster.kubeconfig());
    shared.restricted = createKubeClient(shared.cluster.kubeconfig('restricted'));
  });
  afterAll(async () => {
    await Promise.all([shared.admin?.close(), shared.restricted?.close()]);
    await shared.cluster?.stop();
  });
  let count = 0;
  return (setup: Setup) => scenario(shared, `case-${String(++count).padStart(2, '0')}`, setup);
}

/** A string is a file's text as it is. */
const toText = (content: string | any[]) =>
  typeof content === 'string' ? content : content.map((object) => JSON.stringify(object)).join('\n---\n');

async function scenario({ cluster, admin, restricted }: any, namespace: string, setup: Setup) {
  const sandbox: SandboxCluster = cluster;
  const { api } = sandbox;
  const contents = setup.releases(namespace);
  const getReleaseFiles = (version: string): Record<string, any[]> =>
    Array.isArray(contents[version]) ? { 'all.yaml': contents[version] } : contents[version];
  const packed = Object.keys(contents).map((version) => {
    const files = Object.entries(getReleaseFiles(version)).map(
      ([path, objects]) => [path, Buffer.from(toText(objects))] as const,
    );
    return { version, ...packRelease(new Map(files)) };
  });
  const source = {
    directory: '.',
    releases: Object.fromEntries(packed.map(({ version, digest }) => [version, digest])),
  };
  const driver = createManifestsDriver(
    new ReleaseRenderer((setupOptions) => packed.find(({ digest }) => digest === setupOptions)!.bundle()),
  );

  /** The driver on this scenario, with other settings. */
  const using = ({ product: extra = {}, options = {}, part = 0, isRestricted = false } = {}) => {
    const spec = { source, namespace, ...setup.product, ...extra };
    const product = resolveProduct(
      { apiVersion: 'fleetstep/v1', kind: 'Product', metadata: { name: 'app' }, spec },
      new Map(),
    );
    const connection: KubeClient = isRestricted ? restricted : admin;
    const driverContext = {
      cluster: { name: 'one', labels: {}, roles: [], variables: {}, mirrors: {}, ...setup.cluster },
      product,
      part: product.parts[part]!,
      siblings: product.parts,
      options,
      reader: connection.reader,
    };
    return createDriverHarness(driver, driverContext, (guard) => connection.writer(guard));
  };

  const getObjectPath = async ({ apiVersion, kind, metadata }: any) => {
    const resource = await waitFor<any>(`${kind} to be served`, () =>
      admin.reader.resource({ apiVersion, kind }),
    );
    const scope = resource.namespaced ? `/namespaces/${metadata.namespace ?? namespace}` : '';
    return `/${apiVersion === 'v1' ? 'api' : 'apis'}/${apiVersion}${scope}/${resource.plural}`;
  };
  const get = async (object: any) => api.find(`${await getObjectPath(object)}/${object.metadata.name}`);
  const settle = (objects: any[]) =>
    waitFor('the workloads', async () => {
      const live = await Promise.all(objects.filter(isWorkload).map(get));
      return live.every((object) => ['healthy', 'idle'].includes(assessHealth(object).state));
    });
  /** Creates objects as `kubectl create` would, and waits for the workloads among them. */
  const create = async (...objects: any[]) => {
    const created = [];
    for (const object of objects) created.push(await api.create(await getObjectPath(object), object));
    await settle(objects);
    return created;
  };
  const install = async (version: string) =>
    void (await create(...Object.values(getReleaseFiles(version)).filter(Array.isArray).flat()));

  await api.create('/api/v1/namespaces', { metadata: { name: namespace } });
  if (setup.installed !== false) await install(setup.installed ?? V1);
  return {
    ...using(),
    using,
    sandbox,
    namespace,
    contents,
    get,
    create,
    install,
    settle,
    patch: async (object: any, patch: any) =>
      api.patch(`${await getObjectPath(object)}/${object.metadata.name}`, patch),
    list: async (apiVersion: string, kind: string): Promise<any[]> =>
      (await api.get(await getObjectPath({ apiVersion, kind, metadata: {} }))).items,
    /** The driver's writes in the namespace, and to cluster-wide objects that are named after it. */
    writes: async () =>
      (await sandbox.writes())
        .filter(
          (write) => write.user === 'fleetstep' && `${write.namespace} ${write.name}`.includes(namespace),
        )
        .map((write) => ({
          ...write,
          what: `${write.verb} ${write.resource}/${write.name!.replace(namespace, 'NS')}`,
        })),
  };
}

export const getFirstContainer = (live: any) => live.spec.template.spec.containers[0];
export const getRefusalCodes = ({ refusals }: { refusals: { code: string }[] }) =>
  refusals.map(({ code }) => code);

/** The `resolve` entry that a refusal prints. */
export function parseResolveEntry({ message }: { message: string }) {
  const [, object, path, prefer] = /\{object: (".*?"), path: (".*?"), prefer: (\w+)\}/.exec(message)!;
  return { object: JSON.parse(object!), path: JSON.parse(path!), prefer };
}
