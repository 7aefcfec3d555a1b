import { basename, resolve } from 'node:path';
import {
  getVersionsFile,
  isUrl,
  UserError,
  type Cluster,
  type ValidationIssue,
  type PartSpec,
  type Product,
} from '#model';
import { parseKubeconfig, readKubeconfig, flattenKubeconfig, type Kubeconfig } from './kubeconfig.js';
import { findProviders, findReleases, packDirectory, packPath } from './releases.js';
import { addErrorLocation, type Resource } from './resources.js';
import { resolvePath, readText } from './read-file.js';
import type { YamlNode } from './yaml.js';

export interface ParsedResource {
  resource: Resource;
  source: YamlNode;
  /** The base of the resource's relative paths. */
  directory: string;
}

/** Reads each file that resources reference once, because the hub opens no path. */
export class ReferencedFileLoader {
  /** Maps each digest to its path. */
  readonly releases = new Map<string, string>();
  readonly warnings: string[] = [];
  /** Absolute paths of the referenced files, such as kubeconfigs and patches. */
  readonly files = new Set<string>();
  private readonly kubeconfigs = new Map<string, Promise<Kubeconfig>>();
  private readonly directories = new Map<string, Record<string, string>>();

  async loadReferences(parsed: ParsedResource): Promise<void> {
    const { resource } = parsed;
    if (resource.kind === 'Cluster') {
      await withErrorLocation(parsed, ['spec', 'kubeconfig'], () => this.cluster(resource, parsed.directory));
    } else if (resource.kind === 'Product') {
      await withErrorLocation(parsed, ['spec', 'versions'], async () =>
        this.metadata(resource, parsed.directory),
      );
      await this.part(parsed, resource.spec, ['spec']);
      for (const [index, part] of (resource.spec.parts ?? []).entries()) {
        await this.part(parsed, part, ['spec', 'parts', index]);
      }
    }
  }

  private async cluster({ spec }: Cluster, directory: string): Promise<void> {
    // Detects inline content, so that an error never prints credentials as a path.
    const inline = /\n|^\s*\{/.test(spec.kubeconfig);
    const kubeconfig = inline
      ? parseKubeconfig('the kubeconfig', spec.kubeconfig, directory)
      : await this.kubeconfig(resolvePath(directory, spec.kubeconfig));
    Object.assign(spec, await flattenKubeconfig(kubeconfig, spec.context));
  }

  private metadata({ spec: { versions } }: Product, directory: string): void {
    const name = getVersionsFile(versions);
    if (!name || !versions || Array.isArray(versions)) return;
    const file = resolvePath(directory, name);
    this.files.add(resolve(file));
    versions.digest = packPath(file).digest;
    this.releases.set(versions.digest, file);
  }

  private kubeconfig(path: string): Promise<Kubeconfig> {
    this.files.add(resolve(path));
    const kubeconfig = this.kubeconfigs.get(path) ?? readKubeconfig(path);
    this.kubeconfigs.set(path, kubeconfig);
    return kubeconfig;
  }

  private async part(
    parsed: ParsedResource,
    part: Product['spec'] | PartSpec,
    path: ValidationIssue['path'],
  ): Promise<void> {
    for (const [index, patch] of (part.patches ?? []).entries()) {
      await withErrorLocation(parsed, [...path, 'patches', index, 'path'], async () => {
        if (patch.path === undefined) return;
        const file = resolvePath(parsed.directory, patch.path);
        this.files.add(resolve(file));
        if (patch.patch !== undefined)
          throw new UserError('invalid', 'a patch has "path" or "patch". Keep one.');
        patch.patch = await readText(file);
        delete patch.path;
      });
    }
    for (const [index, entry] of (part.nodes ?? []).entries()) {
      if (typeof entry !== 'string') continue;
      await withErrorLocation(parsed, [...path, 'nodes', index], async () => {
        const file = resolvePath(parsed.directory, entry);
        this.files.add(resolve(file));
        part.nodes?.splice(index, 1, { file: entry, text: await readText(file) });
      });
    }
    const { source } = part;
    const repository = source?.clusterctl;
    if (source && repository !== undefined && !isUrl(repository)) {
      await withErrorLocation(parsed, [...path, 'source', 'clusterctl'], async () => {
        const releases = findProviders(resolvePath(parsed.directory, repository)).flatMap((directory) =>
          Object.entries(this.directory(directory)).map(([version, digest]) => [
            `${basename(directory)}/${version}`,
            digest,
          ]),
        );
        source.releases = Object.fromEntries(releases);
      });
    }
    const directory = source?.directory;
    if (!source || directory === undefined) return;
    await withErrorLocation(parsed, [...path, 'source', 'directory'], async () => {
      source.releases = this.directory(resolvePath(parsed.directory, directory));
    });
  }

  /** Keeps only digests, so that one release at a time is in memory. */
  private directory(path: string): Record<string, string> {
    const cached = this.directories.get(path);
    if (cached) return cached;
    const { directories, ignored } = findReleases(path);
    if (ignored.length > 0) {
      this.warnings.push(
        `In ${path}, not named after a full version, and so left out: ${ignored.join(', ')}`,
      );
    }
    const digests: Record<string, string> = {};
    for (const [version, directory] of directories) {
      const { digest } = packDirectory(directory);
      digests[version] = digest;
      this.releases.set(digest, directory);
    }
    this.directories.set(path, digests);
    return digests;
  }
}

async function withErrorLocation(
  { source }: ParsedResource,
  path: ValidationIssue['path'],
  read: () => Promise<void>,
): Promise<void> {
  try {
    await read();
  } catch (error) {
    throw addErrorLocation(source, error, path);
  }
}
