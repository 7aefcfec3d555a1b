/** A merge base that is not the installed release's own content. */
export interface FallbackBase {
  installedVersion: string;
  /** The release used as the base. It equals `installedVersion` if that was republished. */
  version: string;
  /** Whether `version` precedes `installedVersion`. */
  isOlder: boolean;
  /** Keys of live workloads that run the installed version, and are in no release of the hop. */
  unlistedKeys: string[];
  /** True for a hop in progress. It has passed the checks, and its writes have since changed their inputs. */
  isResumed: boolean;
}
