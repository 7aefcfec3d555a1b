import type {
  ClusterView,
  Labels,
  ObjectDiff,
  Part,
  PartObservation,
  Refusal,
  ResolvedProduct,
  RolloutSpec,
  Warning,
} from '#model';
import type { WorkItem, PartVersion } from '#scheduler';
import type { Catalog } from '#versions';

export interface PlanInput {
  spec: RolloutSpec;
  product: ResolvedProduct;
  catalog: Catalog;
  target: string;
}

export interface ClusterInfo {
  name: string;
  labels: Labels;
  federation?: string;
  roles: string[];
  managed: boolean;
  requireApproval: boolean;
}

/** One part's entry in the cluster's state ConfigMap. */
export interface PartState {
  /** The target of the last finished hop. */
  version?: string;
  /** Content digest of the release that the last finished hop installed. */
  digest?: string;
  open?: { from: string | null; to: string };
}

export interface ObservedPart extends PartObservation {
  record?: PartState;
}

/**
 * One observation of one cluster. If it failed, `parts` has the last observed state, without parts that were never
 * observed.
 */
export interface ClusterObservation {
  member: ClusterInfo;
  parts: ReadonlyMap<string, ObservedPart>;
  unreachable?: string;
  refusal?: Refusal;
}

/** The result of preparing one part's hop. */
export interface HopPreview {
  irreversible?: string;
  rounds?: number;
  notes: string[];
  removals?: string[];
  /** One for each conflict that `prefer` or `resolve` decided, and for each removal. */
  fingerprints?: string[];
  diff?: ObjectDiff[];
}

/** One cluster's installed versions and required work. */
export interface ClusterPlan {
  member: ClusterInfo;
  partVersions: PartVersion[];
  workItems: WorkItem[];
  hasIndependentAgents: boolean;
  refusals: Refusal[];
  /** Refusals that an `accept` entry lifted. */
  accepted?: Refusal[];
  warnings?: Warning[];
  /** What the cluster records about each part, by part name. */
  records?: ReadonlyMap<string, PartState | undefined>;
  unreachable?: string;
  skipped?: string;
  /** It is at the target, but not healthy. */
  unverified?: string;
  /** By `buildPreviewKey`. */
  previews?: ReadonlyMap<string, HopPreview>;
}

export function buildPreviewKey(part: string, to: string): string {
  return `${part}@${to}`;
}

export function toClusterInfo({ metadata, spec }: ClusterView): ClusterInfo {
  return {
    name: metadata.name,
    labels: metadata.labels ?? {},
    federation: spec.federation,
    roles: spec.roles ?? [],
    managed: spec.managementState !== 'Unmanaged',
    requireApproval: spec.requireApproval ?? false,
  };
}

export function getClusterParts(product: ResolvedProduct, { roles }: Pick<ClusterInfo, 'roles'>): Part[] {
  return product.parts.filter(({ role }) => role === undefined || roles.includes(role));
}

/** The cluster groups (a federation, or a cluster that is in none) that contain at least one selected cluster. */
export function groupClusters(
  fleet: Iterable<ClusterInfo>,
  isSelected: (member: ClusterInfo) => boolean,
): ClusterInfo[][] {
  const groups = new Map<string, ClusterInfo[]>();
  for (const member of fleet) {
    const key = member.federation === undefined ? member.name : `federation/${member.federation}`;
    const group = groups.get(key) ?? [];
    group.push(member);
    groups.set(key, group);
  }
  return [...groups.values()].filter((group) => group.some(isSelected));
}
