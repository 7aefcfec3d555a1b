import type { ClusterView, PlanStep } from '#model';

const EXPIRY_WARNING_MS = 14 * 24 * 3_600_000;

/** Returns a warning if the credential expires within `EXPIRY_WARNING_MS`, and so may expire during a rollout. */
export function getCredentialWarning(view: ClusterView | undefined, now: number): string | undefined {
  const expiresAt = view?.status.credentialExpiresAt;
  if (!expiresAt || Date.parse(expiresAt) > now + EXPIRY_WARNING_MS) return undefined;
  return `The hub's credential expires on ${expiresAt.slice(0, 10)}. Renew it with "fleetstep cluster add"; a running rollout uses the new one.`;
}

/** Adds the expiry warning to each cluster's first step. */
export function addCredentialWarnings(
  steps: PlanStep[],
  clusters: ReadonlyMap<string, ClusterView>,
  now: number,
): PlanStep[] {
  const warnedClusters = new Set<string>();
  return steps.map((step) => {
    const note = !warnedClusters.has(step.cluster) && getCredentialWarning(clusters.get(step.cluster), now);
    if (!note) return step;
    warnedClusters.add(step.cluster);
    return { ...step, notes: [...(step.notes ?? []), note] };
  });
}
