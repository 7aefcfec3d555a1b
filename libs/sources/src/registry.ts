import { getSourceKind, UserError, type ResolvedSource, type SourceKind } from '#model';
import { chartReader } from './chart.js';
import { gitReader } from './git.js';
import { githubReader } from './github.js';
import type { SourceReader } from './source.js';
import { urlReader } from './url.js';

export { mergeChannelHistory } from './channels.js';
export { fetchAvailableVersions } from './version-sources.js';

const READERS: Partial<Record<SourceKind, SourceReader>> = {
  github: githubReader,
  git: gitReader,
  url: urlReader,
  chart: chartReader,
};

export function getSourceReader(source: ResolvedSource): SourceReader {
  const reader = READERS[getSourceKind(source) ?? 'directory'];
  if (reader) return reader;
  throw new UserError(
    'invalid',
    'Only the CLI can read this source. Apply its Product with "fleetstep apply -f".',
  );
}
