import { type KubeObject, getRecordsAt, getValueAt } from './object.js';

export interface ImageReference {
  /** As written, with its registry and port if it has them. */
  repository: string;
  tag?: string;
  digest?: string;
}

export function parseImage(image: string): ImageReference {
  const digestIndex = image.indexOf('@');
  const name = digestIndex < 0 ? image : image.slice(0, digestIndex);
  const colonIndex = name.lastIndexOf(':');
  const tagged = colonIndex > name.lastIndexOf('/');
  return {
    repository: tagged ? name.slice(0, colonIndex) : name,
    ...(tagged && { tag: name.slice(colonIndex + 1) }),
    ...(digestIndex >= 0 && { digest: image.slice(digestIndex + 1) }),
  };
}

export function formatImage({ repository, tag, digest }: ImageReference): string {
  return `${repository}${tag ? `:${tag}` : ''}${digest ? `@${digest}` : ''}`;
}

/** The repository that a container runtime would pull: `redis` is `docker.io/library/redis`. */
export function normalizeRepository(repository: string): string {
  const [first = '', ...rest] = repository.split('/');
  const hasRegistry = rest.length > 0 && (/[.:A-Z]/.test(first) || first === 'localhost');
  const registry = !hasRegistry || first === 'index.docker.io' ? 'docker.io' : first;
  const path = hasRegistry ? rest.join('/') : repository;
  return `${registry}/${registry === 'docker.io' && !path.includes('/') ? 'library/' : ''}${path}`;
}

/** Rewrites `image` with the entry of `mirrors` that matches the longest prefix of its repository. */
export function mirrorImage(image: string, mirrors: Record<string, string>): string {
  const reference = parseImage(image);
  const segments = normalizeRepository(reference.repository).split('/');
  for (let length = segments.length; length > 0; length--) {
    const mirror = getValueAt(mirrors, segments.slice(0, length).join('/'));
    if (typeof mirror !== 'string') continue;
    const repository = [mirror.replace(/\/$/, ''), ...segments.slice(length)].join('/');
    return formatImage({ ...reference, repository });
  }
  return image;
}

export interface Container {
  name: string;
  image?: string;
  [field: string]: unknown;
}

/** The pod spec of a Pod, a workload, or a custom resource with the layout of a Deployment. */
export function getPodSpec(object: KubeObject): Record<string, unknown> | undefined {
  const candidates = [
    getValueAt(object, 'spec', 'template', 'spec'),
    getValueAt(object, 'spec', 'jobTemplate', 'spec', 'template', 'spec'),
    object.kind === 'Pod' ? object.spec : undefined,
  ];
  return candidates.find((spec) => Array.isArray(getValueAt(spec, 'containers'))) as
    Record<string, unknown> | undefined;
}

/** Init containers, then containers. Returns references into `object`, not copies. */
export function getContainers(object: KubeObject): Container[] {
  const spec = getPodSpec(object);
  return [...getRecordsAt(spec, 'initContainers'), ...getRecordsAt(spec, 'containers')] as Container[];
}
