/** What a driver reads of one part on one cluster. */
export interface PartObservation {
  installed: boolean;
  /** The versions of the live objects, in their own spelling. Empty if the part has no version marker. */
  versions: string[];
  /** Set if a version marker contains no version, as with an image tagged `latest`. */
  unreadable?: string;
  /** Set if the cluster reports its own available updates, and none is a later patch. */
  newest?: boolean;
  /** The risks of each update that the cluster reports as available. Empty for a recommended update. */
  updateRisks?: Record<string, string[]>;
  health: { state: 'healthy' | 'progressing' | 'degraded'; message?: string };
}
