import type { HttpClient } from '#http';
import type { Credentials, ReleaseFiles, ResolvedSource } from '#model';

export interface SourceContext {
  http: HttpClient;
  credentials: Credentials;
  signal: AbortSignal;
}

export interface ReleaseListing {
  /**
   * Maps each release name to its revision, such as a commit, or to '' if the source has no revisions. The
   * caller excludes names that are not versions.
   */
  releases: Record<string, string>;
  /** Those that the source marks as pre-releases. */
  prereleases?: string[];
  /** Maps each excluded release name to the reason. */
  setAside?: Record<string, string>;
  /** The minimum delay before the source is listed again. */
  cooldownMs?: number;
  /** Set by a rate-limited source. It is passed to the next `list`, which can then skip most requests. */
  fingerprint?: string;
  /** The listing that has `fingerprint` is still valid, and `releases` is left empty. */
  isUnchanged?: boolean;
}

export interface ReleaseReference {
  version: string;
  revision: string;
}

/** Reads one kind of source. Throws `UserError` for errors that a user can fix. */
export interface SourceReader {
  /** Absent if the source cannot be listed. The Product's `versions` then lists its releases. */
  list?(source: ResolvedSource, context: SourceContext, fingerprint?: string): Promise<ReleaseListing>;
  /** Returns the content of exactly `release.revision`. The caller stores it, and downloads it only once. */
  download(source: ResolvedSource, release: ReleaseReference, context: SourceContext): Promise<ReleaseFiles>;
}
