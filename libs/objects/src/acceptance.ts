import { type Acceptance, type Labels, parseSelector, type Refusal } from '#model';
import { matchesObject, matchesWildcard } from './object.js';

/** Where `accept` entries come from for one part on one cluster. */
export interface AcceptanceScope {
  options: { accept?: Acceptance[] };
  part: { accept?: Acceptance[] };
  cluster: { labels: Labels };
}

/** True if an `accept` entry of the Rollout or of the part overrides `refusal` on this cluster. */
export function isAccepted({ accept }: Refusal, { options, part, cluster }: AcceptanceScope): boolean {
  if (!accept) return false;
  return [...(options.accept ?? []), ...(part.accept ?? [])].some(
    ({ code, object, path, clusterSelector }) =>
      code === accept.code &&
      (!object || matchesDisplayName(object, accept.object ?? '')) &&
      matchesPath(path, accept.path ?? '') &&
      parseSelector(clusterSelector)(cluster.labels),
  );
}

/** True if `pattern` is absent, or matches `path` or one of its ancestors. `*` is a wildcard. */
export function matchesPath(pattern: string | undefined, path: string): boolean {
  return !pattern || ['', '.*', '[*'].some((suffix) => matchesWildcard(pattern + suffix, path));
}

function matchesDisplayName(pattern: string, displayName: string): boolean {
  const [kind = '', ...segments] = displayName.split('/');
  return matchesObject(pattern, { kind, metadata: { name: segments.pop() ?? '', namespace: segments[0] } });
}
