import {
  type Labels,
  formatList,
  parseSelector,
  type Part,
  type Refusal,
  RefusalError,
  UserError,
} from '#model';
import { unmaskPlaceholders } from '#objects';
import type { ClusterPlan, PlanInput } from '#planner';
import { listPatchDocuments, type PatchDocument, selectPatches, type ReleaseRenderer } from '#releases';
import { selectMergeBase, compareVersions } from '#versions';

/** A release on some cluster's path, and that cluster's labels. */
interface PathRelease {
  version: string;
  labels: Labels;
  /** False for the installed release. */
  isTarget: boolean;
}

/**
 * Adds a refusal to each cluster that a patch selects, if that patch matches no object of any part in any release
 * of the plan's paths. Call it for a whole plan only: a hop or a retry sees too few releases to validate a patch.
 */
export async function refuseUnmatchedPatches(
  releases: Pick<ReleaseRenderer, 'render'>,
  planInput: Pick<PlanInput, 'product' | 'catalog' | 'spec'>,
  groups: ClusterPlan[][],
): Promise<ClusterPlan[][]> {
  const parts = planInput.product.parts.filter(({ patches, helm }) => patches?.length && !helm);
  if (parts.length === 0) return groups;
  const isSelected = parseSelector(planInput.spec.clusterSelector);
  const planned = groups.flat().filter(({ member, skipped }) => !skipped && isSelected(member.labels));
  const paths = new Map(
    planned.map((clusterPlan) => [clusterPlan, listPathReleases(planInput, clusterPlan)]),
  );

  // Clusters that select the same patches share a rendering.
  const renderings = new Map(
    [...paths.values()].flat().flatMap((release) =>
      parts.map((part) => {
        const { version, labels } = release;
        const key = JSON.stringify([part.name, version, selectPatches(part.patches ?? [], version, labels)]);
        return [key, { part, ...release }] as const;
      }),
    ),
  );
  const matchedIds = await Promise.all(
    [...renderings.values()].map(({ part, ...release }) => findMatchedIds(releases, part, release)),
  );
  const matched = new Set(matchedIds.flat());

  const withRefusals = (clusterPlan: ClusterPlan): ClusterPlan => {
    const path = paths.get(clusterPlan) ?? [];
    const upgradedParts = new Set(
      clusterPlan.workItems.flatMap(({ steps }) => steps.map(({ part }) => part)),
    );
    const unmatched = parts
      .filter(({ name }) => upgradedParts.has(name))
      .flatMap((part) => path.flatMap((release) => (release.isTarget ? listDocuments(part, release) : [])))
      .filter(({ id }) => !matched.has(id));
    const refusals = [...new Map(unmatched.map(({ id, target }) => [id, target])).values()].map((target) =>
      createRefusal(target, path),
    );
    return refusals.length > 0
      ? { ...clusterPlan, refusals: [...clusterPlan.refusals, ...refusals] }
      : clusterPlan;
  };
  return groups.map((group) => group.map(withRefusals));
}

function listPathReleases(
  { catalog }: Pick<PlanInput, 'catalog'>,
  { member: { labels }, workItems }: ClusterPlan,
): PathRelease[] {
  const targets = new Set(workItems.map(({ to }) => to));
  const bases = workItems.flatMap(({ steps }) =>
    steps.flatMap(({ from }) => (from ? (selectMergeBase(catalog, from) ?? []) : [])),
  );
  return [...new Set([...bases, ...targets])]
    .sort(compareVersions)
    .map((version) => ({ version, labels, isTarget: targets.has(version) }));
}

/** An invalid patch has no documents. Rendering refuses it. */
function listDocuments(
  { patches = [], substitute }: Part,
  { version, labels }: PathRelease,
): PatchDocument[] {
  try {
    return selectPatches(patches, version, labels).flatMap((patch) =>
      listPatchDocuments(patch, substitute === 'envsubst'),
    );
  } catch (error) {
    if (error instanceof UserError) return [];
    throw error;
  }
}

async function findMatchedIds(
  releases: Pick<ReleaseRenderer, 'render'>,
  part: Part,
  release: PathRelease,
): Promise<string[]> {
  const ids = listDocuments(part, release).map(({ id }) => id);
  if (ids.length === 0) return [];
  try {
    const templates = await releases.render({ part, version: release.version, labels: release.labels });
    return ids.filter((id) => templates.some(({ summary }) => summary?.matchedPatchIds?.has(id)));
  } catch (error) {
    // The preflight reports a release that cannot be rendered, and any patch may match in it.
    if (error instanceof RefusalError) return ids;
    throw error;
  }
}

function createRefusal(target: PatchDocument['target'], path: PathRelease[]): Refusal {
  const fields = Object.entries(target).flatMap(([field, pattern]) =>
    pattern ? [`${field}: ${unmaskPlaceholders(pattern.replaceAll('zqph[bq]', 'zqphq'))}`] : [],
  );
  return {
    code: 'invalid-object',
    message: `The patch with the target {${fields.join(', ')}} matches no object in ${formatList(path.map(({ version }) => version))}. Correct the target, which is matched against the release as it ships; or limit the patch with \`versionRange\`, or remove it from \`patches\`.`,
  };
}
