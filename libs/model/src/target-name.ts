/** A rollout's target for display. Only a Product of node Plans may have no requested version. */
export function formatTargetName(requested: string | undefined, resolved?: string): string {
  return resolved ?? requested ?? "its Plans' own version";
}
