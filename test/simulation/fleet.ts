import type { ResolvedProduct, RolloutSpec, Window } from '#model';
import type { ClusterInfo, PartState } from '#planner';

export const HOUR_MS = 3_600_000;
export const START = Date.UTC(2030, 0, 7);
export const VERSIONS = [0, 1, 2, 3, 4].flatMap((index) => [`v1.${index}.0`, `v1.${index}.3`]);

export const getMinor = (version: string) => Number(version.split('.')[1]);

export type Random = ReturnType<typeof createRandom>;

/** A linear congruential generator, of which only the high bits are used. */
export function createRandom(seed: number) {
  let state = Math.imul(seed, 2_654_435_761);
  const next = () => ((state = Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0) / 2 ** 32;
  const below = (limit: number) => Math.floor(next() * limit);
  return {
    below,
    chance: (probability: number) => next() < probability,
    pick: <T>(items: T[]) => items[below(items.length)]!,
  };
}

export interface SimulatedPart {
  /** The actual version, whether or not the part reports it. */
  version: string;
  reportsVersion: boolean;
  record?: PartState;
}

export interface SimulatedCluster {
  member: ClusterInfo;
  parts: Map<string, SimulatedPart>;
  online: boolean;
  wasObserved: boolean;
  wasReverted?: boolean;
}

export interface Fleet {
  product: ResolvedProduct;
  spec: RolloutSpec;
  clusters: Map<string, SimulatedCluster>;
  windows: Window[];
  /** The failure mode by `part@version` or `cluster/part@version`. */
  faults: Map<string, 'hop' | 'soak' | 'rollback' | 'paused'>;
}

const LAYOUTS = [
  [{ name: 'main' }],
  [
    { name: 'plane', role: 'host' },
    { name: 'agent', role: 'member' },
  ],
  [
    { name: 'apis', role: 'apiserver' },
    { name: 'plane', role: 'host' },
    { name: 'agent', role: 'member' },
  ],
  [
    { name: 'apis', role: 'apiserver' },
    { name: 'hook', role: 'host' },
    { name: 'config', role: 'apiserver' },
    { name: 'plane', role: 'host' },
    { name: 'agent', role: 'member' },
  ],
];
const VERSIONLESS = ['apis', 'config'];
const TIERS = ['a', 'b', 'c'];

export function generateFleet(random: Random): Fleet {
  const source = {
    directory: '.',
    releases: Object.fromEntries(VERSIONS.map((version) => [version, version])),
  };
  const agentSkew = random.pick([1, 1, 2]);
  const parts = random
    .pick(LAYOUTS)
    .map((part) => ({ ...part, source, requires: [], maxSkew: part.name === 'agent' ? agentSkew : 1 }));
  const product: ResolvedProduct = { name: 'thing', skip: [], stops: [], variables: {}, defaults: {}, parts };
  const hasFaults = random.chance(0.6);
  const clusters = new Map<string, SimulatedCluster>();

  const addCluster = (
    roles: string[],
    federation: string | undefined,
    getVersion: (part: string) => string,
  ) => {
    const name = `c${clusters.size}`;
    const labels = {
      tier: random.pick(TIERS),
      night: String(random.chance(0.2)),
      chosen: String(random.chance(0.93)),
    };
    const clusterParts = product.parts.filter(({ role }) => !role || roles.includes(role));
    clusters.set(name, {
      member: { name, labels, federation, roles, managed: true, requireApproval: random.chance(0.03) },
      parts: new Map(
        clusterParts.map((part): [string, SimulatedPart] => [
          part.name,
          { version: getVersion(part.name), reportsVersion: !VERSIONLESS.includes(part.name) },
        ]),
      ),
      online: !hasFaults || random.chance(0.9),
      wasObserved: random.chance(0.8),
    });
  };
  for (let groupIndex = random.below(parts.length === 1 ? 12 : 3); groupIndex >= 0; groupIndex--) {
    const plane = random.pick(VERSIONS.slice(0, 7));
    if (parts.length === 1 || random.chance(0.15)) {
      addCluster(['apiserver', 'host', 'member'], undefined, () => plane);
      continue;
    }
    const agents = VERSIONS.filter(
      (item) => getMinor(item) <= getMinor(plane) && getMinor(item) >= getMinor(plane) - agentSkew,
    );
    const getVersion = (part: string) => (part === 'agent' ? random.pick(agents) : plane);
    const planes = random.pick([
      [['apiserver'], ['host']],
      [['apiserver', 'host']],
      [['apiserver'], ['host', 'member']],
    ]);
    for (const roles of planes) addCluster(roles, `f${groupIndex}`, getVersion);
    for (let remaining = random.below(4); remaining >= 0; remaining--)
      addCluster(['member'], `f${groupIndex}`, getVersion);
  }

  const names = [...clusters.keys()];
  const faults: Fleet['faults'] = new Map();
  for (let remaining = hasFaults ? random.below(3) : 0; remaining > 0; remaining--) {
    const release = `${random.pick(parts).name}@v1.${1 + random.below(4)}.3`;
    const everywhere = random.chance(0.4);
    const kind = everywhere
      ? random.pick(['hop', 'soak'] as const)
      : random.pick(['hop', 'hop', 'soak', 'rollback', 'paused'] as const);
    faults.set(everywhere ? release : `${random.pick(names)}/${release}`, kind);
  }

  const stages = TIERS.slice(0, random.below(4)).map((tier) => ({
    name: tier,
    clusterSelector: `tier=${tier}`,
    concurrency: random.pick([undefined, 1, 2, '50%']),
    soak: random.pick([undefined, undefined, '20s']),
    approval: random.chance(0.3),
    allowEmpty: true,
  }));
  const spec: RolloutSpec = {
    product: 'thing',
    to: random.pick(['1.3', '1.4']),
    clusterSelector: random.chance(0.2) ? 'chosen=true' : undefined,
    stages,
    concurrency: random.pick([1, 3, 10]),
    maxFailures: random.pick([0, 0, 2, 100]),
    onFailure: random.pick(['rollback', 'rollback', 'rollback', 'halt']),
    canary: random.chance(0.8),
    skipBlocked: random.chance(0.5),
    hopTimeout: '1m',
  };
  const night: Window = {
    apiVersion: 'fleetstep/v1',
    kind: 'Window',
    metadata: { name: 'night' },
    spec: { clusterSelector: 'night=true', start: '02:00', end: '03:00' },
  };
  return { product, spec, clusters, windows: random.chance(0.4) ? [night] : [], faults };
}
