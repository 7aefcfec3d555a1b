import {
  createAcceptableRefusal,
  getPartKind,
  type Part,
  type Refusal,
  type Requirement,
  type ResolvedProduct,
} from '#model';
import { getMinor, satisfiesRange } from '#versions';

const KUBERNETES = 'kubernetes';
/** OpenShift 4.6 is Kubernetes 1.19. The offset between their minors is constant since 4.3. */
const OPENSHIFT_MINOR_OFFSET = 13;

/** Kubernetes and other products on one cluster, by name. One that is absent or unreadable has no version. */
export type DependencyVersions = ReadonlyMap<string, string | undefined>;

/** By product, a hop that has failed or is not finished. The cluster may end up at either of its versions. */
export type OpenHops = ReadonlyMap<string, { from: string | null; to: string }>;

/** The names whose versions `findIncompatibilities` needs. */
export function listDependencyNames(
  product: ResolvedProduct,
  parts: Part[],
  others: ResolvedProduct[],
): string[] {
  const required = parts.flatMap(({ requires }) =>
    requires.flatMap((item) => listRanges(item).map(([name]) => name)),
  );
  const upgraded = parts.some(upgradesKubernetes) ? [product.name, KUBERNETES] : [product.name];
  const requiring = others.filter((other) =>
    listRequirements(other).some((item) => upgraded.some((name) => name in item)),
  );
  return [...new Set([...required, ...requiring.map(({ name }) => name)])].filter(
    (name) => name !== product.name,
  );
}

export function isKubernetes(name: string): boolean {
  return name === KUBERNETES;
}

function upgradesKubernetes(part: Part): boolean {
  return part.version === 'kubelet' || getPartKind(part) === 'openshift';
}

/** Whether the Kubernetes that comes with this release is outside the range. */
function violatesKubernetesRange(part: Part, to: string, range: string): boolean {
  if (getPartKind(part) !== 'openshift') return upgradesKubernetes(part) && !satisfiesRange(to, range);
  // Only the minor is known, so it is enough that the range contains its first or its latest patch.
  const minor = Number(getMinor(to).split('.')[1]) + OPENSHIFT_MINOR_OFFSET;
  return ![0, 999].some((patch) => satisfiesRange(`1.${minor}.${patch}`, range));
}

/**
 * Refuses the release for each of its unmet requirements, and for each installed product whose `requires` it would
 * violate.
 */
export function findIncompatibilities(
  product: ResolvedProduct,
  { part, to }: { part: Part; to: string },
  others: ResolvedProduct[],
  dependencies: DependencyVersions,
  openHops: OpenHops = new Map(),
): Refusal[] {
  const unmet = listApplicableRanges(part.requires, to).flatMap(([name, range]) => {
    const version = dependencies.get(name);
    if (name === product.name) return [];
    if (version && satisfiesRange(version, range)) {
      const hop = openHops.get(name);
      if (!hop || (hop.from && satisfiesRange(hop.from, range))) return [];
      return `${product.name} ${to} requires ${name} "${range}", and the hop of ${name} to ${hop.to} has not succeeded on the cluster. Finish or retry that upgrade first.`;
    }
    const actual = version ? `the cluster has ${version}` : `no version of it was found on the cluster`;
    return `${product.name} ${to} requires ${name} "${range}", and ${actual}. Bring ${name} into that range first, or choose another target.`;
  });
  const violated = others.flatMap((other) => {
    const version = dependencies.get(other.name);
    if (!version || other.name === product.name) return [];
    return listApplicableRanges(listRequirements(other), version)
      .filter(([name, range]) =>
        isKubernetes(name)
          ? violatesKubernetesRange(part, to, range)
          : name === product.name && !satisfiesRange(to, range),
      )
      .map(
        ([name, range]) =>
          `${other.name} ${version} on the cluster requires ${name} "${range}", which ${to} is not. Upgrade ${other.name} first, or choose another target.`,
      );
  });
  return [...new Set([...unmet, ...violated])].map(refuseIncompatible);
}

/** The requirements of other products that `from` satisfies and `to` does not. `to` is null for an uninstall. */
export function refuseRollback(
  product: ResolvedProduct,
  { from, to }: { from: string; to: string | null },
  others: ResolvedProduct[],
  dependencies: DependencyVersions,
): Refusal[] {
  return others.flatMap((other) => {
    const version = dependencies.get(other.name);
    if (!version || other.name === product.name) return [];
    return listApplicableRanges(listRequirements(other), version)
      .filter(
        ([name, range]) =>
          name === product.name && satisfiesRange(from, range) && !(to && satisfiesRange(to, range)),
      )
      .map(([name, range]) =>
        refuseIncompatible(
          `${other.name} ${version} on the cluster requires ${name} "${range}", which rolling back to ${to ?? 'no installation'} would break. Roll back ${other.name} first.`,
        ),
      );
  });
}

function refuseIncompatible(message: string): Refusal {
  return createAcceptableRefusal({ code: 'incompatible' }, message);
}

export function getIrreversibleRangeReason(
  { irreversible }: Part,
  from: string | null,
  to: string,
): string | undefined {
  if (!irreversible || !satisfiesRange(to, irreversible) || (from && satisfiesRange(from, irreversible)))
    return undefined;
  return `the Product marks hops into "${irreversible}" as irreversible`;
}

function listRequirements(product: ResolvedProduct): Requirement[] {
  return product.parts.flatMap(({ requires }) => requires);
}

function listRanges(requirement: Requirement): [string, string][] {
  return Object.entries(requirement).filter(([name]) => name !== 'versionRange');
}

function listApplicableRanges(requirements: Requirement[], version: string): [string, string][] {
  return requirements
    .filter(({ versionRange }) => !versionRange || satisfiesRange(version, versionRange))
    .flatMap(listRanges);
}
