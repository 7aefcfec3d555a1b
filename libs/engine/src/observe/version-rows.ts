import { type Condition, type ResolvedProduct, summarizeConditions, type VersionView } from '#model';
import {
  InstalledVersionResolver,
  getClusterParts,
  type ObservedPart,
  type ClusterObservation,
} from '#planner';

export function toConditions({ state, message }: ObservedPart['health']): Condition[] {
  const createCondition = (type: Condition['type'], isTrue: boolean, hasMessage: boolean): Condition => ({
    type,
    status: isTrue ? 'True' : 'False',
    message: hasMessage ? message : undefined,
  });
  return [
    createCondition('Available', state === 'healthy', state === 'healthy'),
    createCondition('Progressing', state === 'progressing', state === 'progressing'),
    createCondition('Degraded', state === 'degraded', state === 'degraded'),
  ];
}

function createUniformConditions(status: Condition['status'], message: string): Condition[] {
  return [
    { type: 'Available', status, message },
    { type: 'Progressing', status },
    { type: 'Degraded', status },
  ];
}

/** One cluster's rows in `fleetstep versions`. An unreadable cluster keeps its last versions and their `observedAt`. */
export function buildVersionRows(
  product: ResolvedProduct,
  observation: ClusterObservation,
  versionResolver: InstalledVersionResolver,
  { before, now }: { before: VersionView[]; now: Date },
): VersionView[] {
  const errorMessage = observation.unreachable ?? observation.refusal?.message;
  return getClusterParts(product, observation.member).map((part) => {
    const row = {
      cluster: observation.member.name,
      product: product.name,
      part: part.name,
      observedAt: now.toISOString(),
    };
    const observed = observation.parts.get(part.name);
    if (observed && !observed.installed)
      return { ...row, version: null, conditions: createUniformConditions('False', 'Not installed') };
    if (errorMessage !== undefined || !observed) {
      const last = before.find((item) => item.part === part.name);
      return {
        ...row,
        version: null,
        ...last,
        conditions: createUniformConditions('Unknown', errorMessage ?? 'Not seen'),
      };
    }
    const installed = versionResolver.resolveVersion(observation, part);
    const conditions = toConditions(observed.health);
    if (installed.state === 'known') return { ...row, version: installed.lowest, conditions };
    const message = installed.state === 'unknown' ? installed.reason : undefined;
    const explained = conditions.map((item) => (item.type === 'Available' ? { ...item, message } : item));
    return { ...row, version: null, conditions: explained };
  });
}

/** The inverse of `buildVersionRows`, for a cluster that cannot be read now. */
export function toObservedParts(rows: VersionView[]): Map<string, ObservedPart> {
  const parts = new Map<string, ObservedPart>();
  for (const { part, version, conditions } of rows) {
    if (version === null && summarizeConditions(conditions) !== 'absent') continue;
    parts.set(part, {
      installed: version !== null,
      versions: version ? [version] : [],
      health: { state: 'healthy' },
    });
  }
  return parts;
}
