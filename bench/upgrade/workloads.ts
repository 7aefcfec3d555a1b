import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { dump, loadAll } from 'js-yaml';
import { buildSampleObjects, createTemporaryDirectory, type Json } from '#sandbox';

export interface Release {
  version: string;
  objects: Json[];
  /** Holds crds.yaml and rest.yaml, and is also a chart of the two. */
  releaseDirectory: string;
}

export interface Workload {
  /** Also its namespace. */
  product: string;
  directory: string;
  /** The installed release, then each hop. */
  releases: Release[];
}

export const isCrd = ({ kind }: Json) => kind === 'CustomResourceDefinition';

async function writeReleases(
  product: string,
  contents: [version: string, objects: Json[]][],
): Promise<Workload> {
  const directory = createTemporaryDirectory('releases').path;
  const releases = [];
  for (const [version, all] of contents) {
    const objects = all.filter((object) => object && object.kind !== 'Namespace');
    const releaseDirectory = join(directory, version);
    const toYaml = (some: Json[]) => some.map((each) => dump(each, { noRefs: true })).join('---\n');
    const files = {
      'crds.yaml': toYaml(objects.filter(isCrd)),
      'rest.yaml': toYaml(objects.filter((object) => !isCrd(object))),
      'Chart.yaml': dump({ apiVersion: 'v2', name: product, version: version.slice(1) }),
      'templates/all.yaml': '{{ .Files.Get "crds.yaml" }}\n---\n{{ .Files.Get "rest.yaml" }}',
    };
    await mkdir(join(releaseDirectory, 'templates'), { recursive: true });
    for (const [name, text] of Object.entries(files)) await writeFile(join(releaseDirectory, name), text);
    releases.push({ version, objects, releaseDirectory });
  }
  return { product, directory, releases };
}

/** Real releases: one file of each, in a directory for each version. */
export async function loadUpstreamWorkload(
  product: string,
  file: (version: string) => string,
  path: string[],
) {
  const read = async (version: string): Promise<[string, Json[]]> => [
    version,
    loadAll(await readFile(file(version), 'utf8')),
  ];
  return writeReleases(product, await Promise.all(path.map(read)));
}

/** The sample product with six more CRDs, each of which gains a field in every release. */
export function generateWorkload(sections: number): Promise<Workload> {
  const path = ['v1.1.3', 'v1.2.2', 'v1.3.10', 'v1.4.1'];
  const kinds = ['Lamp', 'Lens', 'Horn', 'Buoy', 'Mast', 'Tower'];
  return writeReleases(
    'beacon',
    path.map((version, age) => [
      version,
      [...buildSampleObjects(version), ...kinds.map((kind) => createCrd(kind, sections, age))],
    ]),
  );
}

function createCrd(kind: string, sections: number, added: number): Json {
  const createObject = (count: number, name: string, field: (name: string) => Json) => ({
    type: 'object',
    properties: Object.fromEntries(
      Array.from({ length: count }, (_, index) => [name + index, field(name + index)]),
    ),
  });
  const text = (name: string) => ({
    type: 'string',
    description: `${name} tunes how a ${kind} is kept. Left empty, the controller chooses a value by itself.`,
  });
  const properties = {
    ...createObject(sections, 'section', (section) => createObject(10, `${section}Field`, text)).properties,
    ...createObject(added, 'added', text).properties,
  };
  const schema = { type: 'object', properties: { spec: { type: 'object', properties } } };
  const [group, plural] = ['beacon.example.com', `${kind.toLowerCase()}s`];
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind, plural },
      versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: schema } }],
    },
  };
}
