import { z } from 'zod';
import { UserError, type VersionAvailability } from '#model';
import { compareVersions, isVersion, getMinor } from '#versions';

const graphSchema = z.object({
  nodes: z.array(z.object({ version: z.string() })),
  edges: z.array(z.tuple([z.int(), z.int()])).nullish(),
  conditionalEdges: z
    .array(
      z.object({
        edges: z.array(z.object({ from: z.string(), to: z.string() })),
        risks: z.array(
          z.object({ name: z.string(), matchingRules: z.array(z.object({ type: z.string() })).nullish() }),
        ),
      }),
    )
    .nullish(),
});
type Graph = z.infer<typeof graphSchema>;

/** Each major's first minor that has a channel. */
const FIRST_MINORS = [
  [4, 1],
  [5, 0],
] as const;
/** Channels are fetched in batches, until no channel of a batch has a release of its own minor. */
const BATCH_SIZE = 8;
const MAX_MINORS = 64;

export function parseGraph(content: Buffer, name: string): Graph {
  try {
    return graphSchema.parse(JSON.parse(new TextDecoder().decode(content)));
  } catch (error) {
    const [issue] = error instanceof z.ZodError ? error.issues : [];
    const cause = issue ? `${issue.path.join('.')}: ${issue.message}` : 'it is not JSON';
    throw new UserError(
      'invalid',
      `${name} is not an update graph (${cause}). Provide the unmodified response of an update service.`,
    );
  }
}

/** An update service has a graph for each minor's channel, and cannot list them. */
export async function fetchChannelGraphs(
  address: string,
  fetchGraph: (address: string) => Promise<Graph>,
): Promise<Graph[]> {
  const fetchMinorGraph = async (minor: string): Promise<Graph[]> => {
    const url = new URL(address);
    const query = url.searchParams;
    query.set('channel', `${query.get('channel')?.replace(/-[\d.]+$/, '') ?? 'stable'}-${minor}`);
    query.set('arch', query.get('arch') ?? 'amd64');
    const graph = await fetchGraph(url.href);
    return graph.nodes.some(({ version }) => isVersion(version) && getMinor(version) === minor)
      ? [graph]
      : [];
  };
  const graphs: Graph[] = [];
  for (const [major, first] of FIRST_MINORS) {
    for (let start = first; start < MAX_MINORS; start += BATCH_SIZE) {
      const minors = Array.from({ length: BATCH_SIZE }, (_, index) => `${major}.${start + index}`);
      const found = (await Promise.all(minors.map(fetchMinorGraph))).flat();
      if (found.length === 0 && graphs.length > 0) break;
      graphs.push(...found);
    }
  }
  return graphs;
}

/** Merges the channels' graphs. An edge that is both conditional and unconditional is conditional. */
export function mergeGraphs(graphs: Graph[], name: string): VersionAvailability {
  const allVersions = graphs.flatMap(({ nodes }) => nodes.map(({ version }) => version));
  const nodes = [...new Set(allVersions)].filter(isVersion).sort(compareVersions);
  if (nodes.length === 0)
    throw new UserError('not-found', `${name} has no release. Check its channel and arch.`);
  const indexByVersion = new Map(nodes.map((version, index) => [version, index]));
  const targets = nodes.map(() => new Map<number, Set<string>>());
  const addEdge = (from = '', to = '', risks: string[] = []): void => {
    const [outgoing, index] = [targets[indexByVersion.get(from) ?? -1], indexByVersion.get(to)];
    if (outgoing && index !== undefined)
      outgoing.set(index, new Set([...(outgoing.get(index) ?? []), ...risks]));
  };
  for (const graph of graphs) {
    for (const [from, to] of graph.edges ?? []) addEdge(graph.nodes[from]?.version, graph.nodes[to]?.version);
    for (const { edges, risks } of graph.conditionalEdges ?? []) {
      const names = risks.map((risk) => risk.name);
      for (const { from, to } of edges) addEdge(from, to, names);
    }
  }
  const edges = targets.map((outgoing) =>
    [...outgoing].flatMap(([to, risks]) => (risks.size > 0 ? [] : [to])),
  );
  const conditional = targets.flatMap((outgoing, from) =>
    [...outgoing].flatMap(([to, risks]) => (risks.size > 0 ? [{ from, to, risks: [...risks] }] : [])),
  );
  const universalRisks = graphs
    .flatMap(({ conditionalEdges }) => conditionalEdges?.flatMap(({ risks }) => risks) ?? [])
    .filter(({ matchingRules }) => matchingRules?.[0]?.type === 'Always')
    .map((risk) => risk.name);
  const graph = { nodes, edges, conditional, universalRisks: [...new Set(universalRisks)] };
  return { versions: nodes, exclusive: true, graph };
}
