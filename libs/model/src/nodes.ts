import type { PlanFile } from './resources/nodes.js';
import type { PartSpec } from './resources/part.js';
import type { Product, ProductSpec } from './resources/product.js';
import { createSpecError } from './validate.js';

type NodesFields = Pick<PartSpec, 'nodes' | 'version'>;

/** True if the part's Plans set no Kubernetes version: each runs once per hash, and there is no upgrade path. */
export function isHashDriven({ nodes, version }: NodesFields): boolean {
  return nodes !== undefined && version !== 'kubelet';
}

export function getPlanFiles({ nodes = [] }: NodesFields): PlanFile[] {
  return nodes.filter((entry) => typeof entry !== 'string');
}

/** A Product's Plan files replace its preset's, except for those marked `always`. */
export function mergePresetNodes(preset: ProductSpec, spec: ProductSpec): Pick<ProductSpec, 'nodes'> {
  return spec.nodes ? { nodes: [...getPlanFiles(preset).filter(({ always }) => always), ...spec.nodes] } : {};
}

/** `parts` must already contain their inherited fields. */
export function checkNodesParts(parts: PartSpec[]): void {
  for (const part of parts) {
    if (part.version === 'kubelet' && !part.nodes)
      throw createSpecError('version', '"kubelet" is for a part that has "nodes"');
    if (!part.nodes) continue;
    if (part.nodes.some((entry) => typeof entry === 'string'))
      throw createSpecError(
        'nodes',
        'names a file, and the hub opens none. "fleetstep apply -f" reads it for you',
      );
    if (typeof part.version === 'object')
      throw createSpecError('version', 'must be "kubelet" for nodes, or be omitted');
    if (part.patches) throw createSpecError('patches', 'do not apply to nodes. Change the Plans themselves');
    const others = parts.filter((other) => other !== part);
    if (isHashDriven(part) && !others.every(isHashDriven))
      throw createSpecError(
        'nodes',
        'Plans without "version: kubelet" follow no releases. Give them a Product of their own',
      );
    if (others.some(({ version, role }) => version === 'kubelet' && role === part.role))
      throw createSpecError(
        'parts',
        'two have "version: kubelet". List the Plans of both in one; servers are always upgraded first',
      );
  }
}

/** Replaces each Plan file with its name, for API responses. */
export function withoutPlanText(product: Product): Product {
  const withFileNames = <Fields extends NodesFields>(fields: Fields): Fields =>
    fields.nodes ? { ...fields, nodes: getPlanFiles(fields).map(({ file }) => file) } : fields;
  const { parts } = product.spec;
  return {
    ...product,
    spec: { ...withFileNames(product.spec), ...(parts && { parts: parts.map(withFileNames) }) },
  };
}
