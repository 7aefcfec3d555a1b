/**
 * Hash-driven Plans may each have a different version. A rollout pins them all in one target string: `bionic` if
 * they are equal, otherwise `kernel=bionic,packages=2024.1`.
 */

export function joinTarget(versions: [plan: string, version: string][]): string {
  const [only, ...others] = new Set(versions.map(([, version]) => version));
  return only && others.length === 0 ? only : versions.map((pair) => pair.join('=')).join(',');
}

/** Returns undefined if `target` names only other Plans. */
export function findPlanVersion(target: string, plan: string): string | undefined {
  if (!target.includes('=')) return target;
  const pair = target.split(',').find((item) => item.startsWith(`${plan}=`));
  return pair?.slice(plan.length + 1);
}
