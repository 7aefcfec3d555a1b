import { RefusalError, type Refusal } from '#model';
import type { Catalog } from './catalog.js';
import { compareVersions, getMinor, parseMinor } from './version.js';

type Graph = NonNullable<Catalog['graph']>;

/** The risks that a cluster reports for each available update. Empty for an update that it recommends. */
export type UpdateRisks = Record<string, string[]>;

/** For each node index that has a path to one target: the number of updates, and the next node's index. */
type RoutingTable = Map<number, { distance: number; next?: number }>;

interface Edge {
  to: number;
  risks: string[];
}

const routingTables = new WeakMap<Catalog, Map<string, RoutingTable>>();
const conditionalEdges = new WeakMap<Graph['conditional'], Map<number, Edge[]>>();

/**
 * The path with the fewest updates; ties prefer newer releases. `updateRisks` overrides the graph for the edges
 * that leave `from`. An edge with a risk that the cluster has not evaluated is used only if no other path exists.
 */
export function computeGraphPath(
  catalog: Catalog,
  graph: Graph,
  from: string,
  target: string,
  updateRisks?: UpdateRisks,
): string[] {
  const { product } = catalog;
  const { nodes, accepted, conditional, universalRisks = [] } = graph;
  const start = nodes.findIndex((version) => compareVersions(version, from) === 0);
  if (start < 0) {
    throwRefusal(
      'unknown-version',
      `${product} ${from} is not in the update graph. Give the Product the graph of the cluster's channel, or none.`,
    );
  }
  const getEdges = (index: number): Edge[] =>
    listEdges(graph, index).map(({ to, risks }) => ({
      to,
      risks: (index === start && updateRisks?.[nodes[to] ?? '']) || risks,
    }));
  const tables = routingTables.get(catalog) ?? new Map<string, RoutingTable>();
  routingTables.set(catalog, tables);
  const findPath = (blockingRisks: string[]): number[] => {
    const blocking = new Set(blockingRisks.filter((risk) => !accepted.includes(risk)));
    const key = JSON.stringify([target, ...[...blocking].sort()]);
    const table = tables.get(key) ?? buildRoutingTable(catalog, graph, target, blocking);
    tables.set(key, table);
    const path: number[] = [];
    let index = selectNext(nodes, start, getEdges(start), blocking, table);
    for (; index !== undefined; index = table.get(index)?.next) path.push(index);
    return path;
  };

  const reportedRisks = Object.values(updateRisks ?? {}).flat();
  let path = findPath([...conditional.flatMap(({ risks }) => risks), ...reportedRisks]);
  if (path.length === 0 && updateRisks) path = findPath([...universalRisks, ...reportedRisks]);
  if (path.length > 0) return path.flatMap((index) => nodes[index] ?? []);

  const conditionalPath = findPath([]);
  if (conditionalPath.length === 0) {
    throwRefusal(
      'missing-minor',
      `The update graph has no path from ${product} ${from} to ${target}. Choose another target, or wait until one is published.`,
    );
  }
  const risks = conditionalPath
    .flatMap(
      (to, hopIndex) =>
        getEdges(conditionalPath[hopIndex - 1] ?? start).find((edge) => edge.to === to)?.risks ?? [],
    )
    .filter((risk) => !accepted.includes(risk));
  return throwRefusal(
    'incompatible',
    `The path from ${product} ${from} to ${target} needs a conditional update. Choose another target, or review its risks and add them to the Product: openshift: {acceptRisks: [${[...new Set(risks)].join(', ')}]}.`,
  );
}

function listEdges({ edges, conditional }: Graph, from: number): Edge[] {
  const bySource = conditionalEdges.get(conditional) ?? Map.groupBy(conditional, (edge) => edge.from);
  conditionalEdges.set(conditional, bySource);
  return [...(edges[from] ?? []).map((to) => ({ to, risks: [] })), ...(bySource.get(from) ?? [])];
}

/** The table contains only `target` and the releases that a path may pass through. */
function buildRoutingTable(
  { releases }: Catalog,
  graph: Graph,
  target: string,
  blockingRisks: Set<string>,
): RoutingTable {
  const { nodes } = graph;
  const usable = new Set(
    releases.flatMap(({ version, status }) =>
      status === 'recommended' || status === 'superseded' ? [version] : [],
    ),
  );
  const end = nodes.indexOf(target);
  const table: RoutingTable = new Map([[end, { distance: 0 }]]);
  for (let from = end - 1; from >= 0; from--) {
    if (!usable.has(nodes[from] ?? '')) continue;
    const next = selectNext(nodes, from, listEdges(graph, from), blockingRisks, table);
    if (next !== undefined) table.set(from, { distance: getDistance(table, next) + 1, next });
  }
  return table;
}

function selectNext(
  nodes: string[],
  from: number,
  edges: Edge[],
  blockingRisks: Set<string>,
  table: RoutingTable,
): number | undefined {
  return edges
    .filter(({ to, risks }) => table.has(to) && !risks.some((risk) => blockingRisks.has(risk)))
    .map(({ to }) => to)
    .filter((to) => isOneStep(nodes[from] ?? '', nodes[to] ?? ''))
    .sort((a, b) => getDistance(table, a) - getDistance(table, b) || b - a)[0];
}

function getDistance(table: RoutingTable, index: number): number {
  return table.get(index)?.distance ?? Infinity;
}

function isOneStep(from: string, to: string): boolean {
  const { major, minor } = parseMinor(from);
  return [getMinor(from), `${major}.${minor + 1}`, `${major + 1}.0`].includes(getMinor(to));
}

function throwRefusal(code: Refusal['code'], message: string): never {
  throw new RefusalError({ code, message });
}
