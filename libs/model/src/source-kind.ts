/** The fields that specify a source's location. */
export const SOURCE_KINDS = ['directory', 'github', 'git', 'url', 'chart', 'clusterctl'] as const;
export type SourceKind = (typeof SOURCE_KINDS)[number];
type SourceLocation = Partial<Record<SourceKind, string>>;

export function getSourceKind(source: SourceLocation): SourceKind | undefined {
  return SOURCE_KINDS.find((kind) => source[kind] !== undefined);
}

/** For messages and tables, as in `github argoproj/argo-cd`. The query string is omitted, since it may be a secret. */
export function describeSource(source: SourceLocation): string {
  const kind = getSourceKind(source);
  return kind ? `${kind} ${String(source[kind]).replace(/\?.*/, '')}` : 'no source';
}
