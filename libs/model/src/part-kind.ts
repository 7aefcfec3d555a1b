/** The fields that determine a part's kind. The default kind is `manifests`. */
const KIND_FIELDS = {
  manifests: ['files', 'kustomize', 'provider'],
  helm: ['helm'],
  nodes: ['nodes'],
  openshift: ['openshift'],
} as const;

export type PartKind = keyof typeof KIND_FIELDS;

/** Each kind that `part` selects, with the field that selects it. A valid part has at most one. */
export function listKindFields(part: object): { kind: PartKind; field: string }[] {
  return (Object.keys(KIND_FIELDS) as PartKind[]).flatMap((kind) => {
    const field = KIND_FIELDS[kind].find((name) => (part as Record<string, unknown>)[name] !== undefined);
    return field ? [{ kind, field }] : [];
  });
}

export function getPartKind(part: object): PartKind {
  return listKindFields(part)[0]?.kind ?? 'manifests';
}
