import { UserError, type Rollout } from '#model';
import { readResourceNodes, parseResource } from './resources.js';
import { formatPath } from './read-file.js';

export async function readRollout(path: string): Promise<Rollout> {
  const resources = (await readResourceNodes(path)).map(parseResource);
  const [first] = resources;
  if (resources.length === 1 && first?.kind === 'Rollout') return first;
  // Rejects other resources, because the plan would silently ignore the file's Windows or Product.
  const found = [...new Set(resources.map(({ kind }) => kind))].join(', ');
  throw new UserError(
    'invalid',
    `${formatPath(path)} must contain exactly one Rollout; it contains ${resources.length}${found && ` (${found})`}. Pass other resources to "fleetstep apply -f".`,
  );
}
