import { type Labels, parseSelector, type Patch, UserError } from '#model';
import {
  getApiGroup,
  isRecord,
  type KubeObject,
  maskPlaceholders,
  extractObjects,
  parseDocuments,
  decodeBigInteger,
  encodeInteger,
  mapStrings,
  unmaskPlaceholders,
  getValueAt,
} from '#objects';
import { satisfiesRange } from '#versions';
import { runKustomize } from './kustomize/run-kustomize.js';

export function selectPatches(patches: Patch[], version: string, labels: Labels): Patch[] {
  return patches.filter(
    ({ versionRange, clusterSelector }) =>
      (!versionRange || satisfiesRange(version, versionRange)) && parseSelector(clusterSelector)(labels),
  );
}

/** Applies `patches` to masked `objects`. A patch that matches nothing is a no-op here; the plan validates that. */
export async function applyPatches(
  objects: KubeObject[],
  patches: Patch[],
  envsubst: boolean,
): Promise<KubeObject[]> {
  const entries = patches.flatMap((patch, index) => buildPatchEntries(patch, `patches[${index}]`, envsubst));
  const kinds = entries.map(
    ({ target }) => new RegExp(`^(?:${/^\w+$/.test(target.kind ?? '') ? target.kind : '.*'})$`),
  );
  // Most of a release's bytes are CRDs, which few patches are for.
  const hasTargetedKind = ({ kind }: KubeObject): boolean => kinds.some((pattern) => pattern.test(kind));
  const candidates = objects.filter(hasTargetedKind);
  if (candidates.length === 0) return objects;

  const files = new Map([
    ['objects.yaml', candidates.map(toJson).join('\n---\n')],
    ['kustomization.yaml', JSON.stringify({ resources: ['objects.yaml'], patches: entries })],
  ]);
  const patched = extractObjects(parseDocuments(await runKustomize(files, '.'), 'patches'), 'patches');
  return [...objects.filter((object) => !hasTargetedKind(object)), ...mapStrings(patched, restoreInteger)];
}

/** A JSON patch makes kustomize round large integers, so they are encoded as strings. */
function toJson(value: unknown): string {
  return JSON.stringify(
    mapStrings(value, (text) => (decodeBigInteger(text) ? `zqint${decodeBigInteger(text)}` : text)),
  );
}

function restoreInteger(text: string): unknown {
  return /^zqint-?\d+$/.test(text) ? encodeInteger(BigInt(text.slice('zqint'.length))) : text;
}

type Target = NonNullable<Patch['target']>;

/** One YAML document of a patch. */
export interface PatchDocument {
  /** Equal for a patch that several parts inherit. */
  id: string;
  /** As kustomize gets it: its strings are regular expressions, with placeholders masked. */
  target: Target;
}

export function listPatchDocuments(patch: Patch, envsubst: boolean): PatchDocument[] {
  return buildPatchEntries(patch, 'patches', envsubst).map(({ target }, index) => ({
    id: JSON.stringify([patch, index]),
    target,
  }));
}

/** Kustomize does not report a target that matches nothing, so its selection is repeated here. */
export function findMatchedPatchIds(objects: KubeObject[], patches: Patch[], envsubst: boolean): Set<string> {
  const matched = patches
    .flatMap((patch) => listPatchDocuments(patch, envsubst))
    .filter(({ target }) => objects.some((object) => isTargeted(object, target)));
  return new Set(matched.map(({ id }) => id));
}

function isTargeted(object: KubeObject, target: Target): boolean {
  const { name, namespace, labels = {}, annotations = {} } = object.metadata;
  return (
    isFullMatch(target.kind, object.kind) &&
    isFullMatch(target.name, name) &&
    isFullMatch(target.group, getApiGroup(object)) &&
    isFullMatch(target.version, object.apiVersion.split('/').at(-1) ?? '') &&
    isFullMatch(target.namespace, namespace || 'default') &&
    parseSelector(target.labelSelector)(labels ?? {}) &&
    parseSelector(target.annotationSelector)(annotations ?? {})
  );
}

function isFullMatch(pattern: string | undefined, text: string): boolean {
  try {
    return !pattern || new RegExp(`^(?:${pattern})$`).test(text);
  } catch {
    // Syntax that only Go accepts cannot be evaluated, and must not cause a refusal.
    return true;
  }
}

function buildPatchEntries(
  { patch = '', target }: Patch,
  fieldPath: string,
  envsubst: boolean,
): { patch: string; target: Target }[] {
  const documents = parseDocuments(maskPlaceholders(patch, envsubst), fieldPath).filter(
    (document) => document !== null,
  );
  return documents.map((document) => {
    const resolvedTarget = target ?? inferTarget(document);
    if (!resolvedTarget || !(isRecord(document) || Array.isArray(document))) {
      throw new UserError(
        'invalid',
        `${fieldPath} must be a strategic merge patch with apiVersion, kind and metadata.name, or a patch with a \`target\`. Add the missing fields.`,
      );
    }
    // With a target, kustomize still requires these fields in a merge patch, but ignores their values.
    const body = isRecord(document)
      ? { kind: 'Patch', ...document, metadata: { name: 'patch', ...(document.metadata as object) } }
      : document;
    return {
      patch: toJson(body),
      target: {
        ...resolvedTarget,
        ...(resolvedTarget.name && { name: buildNamePattern(resolvedTarget.name, envsubst) }),
      },
    };
  });
}

function inferTarget(document: unknown): Target | undefined {
  const [apiVersion, kind, name] = [['apiVersion'], ['kind'], ['metadata', 'name']].map((path) =>
    getValueAt(document, ...path),
  );
  if (typeof apiVersion !== 'string' || typeof kind !== 'string' || typeof name !== 'string')
    return undefined;
  // The namespace is omitted because the release's may be unset, or differ from the cluster's.
  return { group: getApiGroup({ apiVersion }), kind, name: unmaskPlaceholders(name).replaceAll('.', '\\.') };
}

/** A target's name is a regular expression. A placeholder in it matches itself, quoted or not. */
function buildNamePattern(name: string, envsubst: boolean): string {
  return maskPlaceholders(name, envsubst).replace(/zqph[bq]/g, 'zqph[bq]');
}
