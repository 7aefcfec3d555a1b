/** Held for a hop, so that a cluster makes one at a time, and by the hub while it changes the Cluster. */
export function getClusterLeaseName(cluster: string): string {
  return `cluster:${cluster}`;
}
