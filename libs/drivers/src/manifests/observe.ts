import {
  hasVersionMarker,
  fetchLive,
  findMarkerRevert,
  findNamespaceMapping,
  isDataKind,
  isNamespace,
  loadRelease,
  getVersionMarkers,
  type NamespaceMapping,
  observeHealth,
  probePart,
  type ReleaseLoader,
  type VersionMarker,
  listMarkerVersions,
} from '#apply';
import { describeSource, RefusalError, type ResolvedProduct } from '#model';
import {
  matchesTemplateName,
  hasTemplatedName,
  isInventory,
  isWorkload,
  getObjectKey,
  type KubeObject,
  type ObjectTemplate,
} from '#objects';
import {
  selectMergeBase,
  type Catalog,
  buildCatalog,
  compareMinors,
  compareVersions,
  isVersion,
  getMinor,
} from '#versions';
import type { HopFailure, PartObservation, DriverContext } from '../driver.js';

/** The live objects that match one release's templates. */
interface ReleaseObservation {
  release: string;
  namespaceMapping: NamespaceMapping;
  templates: ObjectTemplate[];
  found: { object: KubeObject; template: ObjectTemplate; markers: VersionMarker[] }[];
  expectsVersion: boolean;
}

const catalogs = new WeakMap<ResolvedProduct, Catalog>();

function getCachedCatalog(product: ResolvedProduct): Catalog {
  const catalog = catalogs.get(product) ?? buildCatalog(product);
  catalogs.set(product, catalog);
  return catalog;
}

export async function observeManifests(
  releases: ReleaseLoader,
  driverContext: DriverContext,
  hint?: string,
): Promise<PartObservation> {
  const observer = new ManifestObserver(releases, driverContext);
  const first = await observer.findInstallation(hint);
  if (!first) return { installed: false, versions: [], health: { state: 'healthy' } };

  // Releases add and drop objects, so also observe with the templates of the oldest and newest versions found.
  const observedVersions = listMarkerVersions(first.found.flatMap(({ markers }) => markers));
  const newest = await observer.observeVersion(first, observedVersions.at(-1));
  const oldest = await observer.observeVersion(first, observedVersions[0]);
  // Objects that are never pruned outlive their release, and keep its version marker.
  const found = [first, oldest]
    .flatMap((observation) => observation.found.filter(({ object }) => !isDataKind(object)))
    .concat(newest.found);
  const markers = found.flatMap((entry) => entry.markers);
  const [versions, health] = await Promise.all([
    Promise.all(listMarkerVersions(markers).map((version) => observer.findShippingRelease(version))),
    observeHealth(driverContext.reader, getWorkloads(found), [...newest.templates, ...oldest.templates]),
  ]);
  const unreadable = markers.find(({ version }) => !version);
  return {
    installed: true,
    versions: [...new Set(versions)],
    ...(unreadable && { unreadable: `${unreadable.source}, which names no version` }),
    health,
  };
}

export async function probeManifests(
  releases: ReleaseLoader,
  driverContext: DriverContext,
  version: string,
  sinceMs: number,
): Promise<HopFailure | undefined> {
  const observation = await new ManifestObserver(releases, driverContext).findInstallation(version);
  const revert = getRevertFailure(driverContext, observation, version, sinceMs);
  if (revert || !observation) return revert;
  return probePart(driverContext.reader, getWorkloads(observation.found), observation.templates, sinceMs);
}

export async function findRevert(
  releases: ReleaseLoader,
  driverContext: DriverContext,
  version: string,
  sinceMs: number,
): Promise<HopFailure | undefined> {
  return getRevertFailure(
    driverContext,
    await new ManifestObserver(releases, driverContext).findInstallation(version),
    version,
    sinceMs,
  );
}

function getRevertFailure(
  { product, part }: DriverContext,
  observation: ReleaseObservation | undefined,
  version: string,
  sinceMs: number,
): HopFailure | undefined {
  if (!observation) return { reason: `${product.name} is no longer installed.` };
  if (part.removalsOnly) return undefined;
  const target = { part, version, release: observation.release, sinceMs };
  const [reason] = observation.found.flatMap(
    ({ template, object }) => findMarkerRevert(template, object, target) ?? [],
  );
  return reason ? { reason } : undefined;
}

function getWorkloads(found: ReleaseObservation['found']): KubeObject[] {
  return [...new Set(found.map(({ object }) => object))].filter(isWorkload);
}

/** Observes one cluster with the templates of several releases, and fetches each object once. */
class ManifestObserver {
  private readonly catalog: Catalog;
  private readonly live = new Map<string, KubeObject>();
  private readonly fetchedKeys = new Set<string>();

  constructor(
    private readonly releases: ReleaseLoader,
    private readonly driverContext: DriverContext,
  ) {
    this.catalog = getCachedCatalog(driverContext.product);
  }

  /** Tries `hint`, then each minor from the newest down. Skips a release that cannot be rendered. */
  async findInstallation(hint?: string): Promise<ReleaseObservation | undefined> {
    const available = this.listAvailableVersions();
    const perMinor = new Map(
      available.map((version) => [getMinor(version), this.catalog.picks[getMinor(version)] ?? version]),
    );
    const { product, part } = this.driverContext;
    if (available.length === 0 && part.source.remote) {
      const message = `${describeSource(part.source)} could not be listed. "fleetstep releases ${product.name}" says why.`;
      throw new RefusalError({ code: 'missing-dependency', message });
    }
    // Each remote release costs a download, and object names last for many minors, so the step doubles.
    const minors = [...perMinor.values()]
      .reverse()
      .filter(
        (_, index, { length }) => !part.source.remote || (index & (index - 1)) === 0 || index === length - 1,
      );
    const candidates = new Set([this.findBaseRelease(hint) ?? [], minors].flat());
    const errors: RefusalError[] = [];
    let versionless: ReleaseObservation | undefined;
    for (const release of candidates) {
      const renderError = await this.getRenderError(release);
      if (renderError) errors.push(renderError);
      const observation = renderError ? undefined : await this.locateRelease(release);
      if (!observation?.found.length) continue;
      if (!observation.expectsVersion || observation.found.some(({ markers }) => markers.length > 0))
        return observation;
      versionless ??= observation;
    }
    if (errors[0] && errors.length === candidates.size) throw errors[0];
    return versionless;
  }

  async observeVersion(first: ReleaseObservation, version?: string): Promise<ReleaseObservation> {
    const release = this.findBaseRelease(version);
    if (!release || release === first.release || (await this.getRenderError(release))) return first;
    return this.observeRelease(release, first.namespaceMapping);
  }

  /** A release may mark its objects with an earlier patch. Returns the newest release that ships `marker`. */
  async findShippingRelease(marker: string): Promise<string> {
    const { part } = this.driverContext;
    if (!part.version) return this.toReleaseVersion(marker);
    const later = this.listAvailableVersions().filter(
      (version) => compareMinors(version, marker) === 0 && compareVersions(version, marker) > 0,
    );
    for (const release of later.reverse()) {
      if (await this.getRenderError(release)) continue;
      const templates = await loadRelease(this.releases, this.driverContext, release, {});
      const shipped = listMarkerVersions(
        templates.flatMap(({ object }) => getVersionMarkers(part, object, [])),
      );
      if (shipped.includes(marker)) return release;
    }
    return this.toReleaseVersion(marker);
  }

  /** Returns the release's spelling of `marker`: v1.28.0 for images tagged 1.28.0. */
  private toReleaseVersion(marker: string): string {
    const release = this.findBaseRelease(marker);
    return release && compareVersions(release, marker) === 0 ? release : marker;
  }

  private listAvailableVersions(): string[] {
    return this.catalog.releases
      .filter(({ version, status }) => status !== 'unsupported' || this.catalog.retired.includes(version))
      .map(({ version }) => version);
  }

  private findBaseRelease(version?: string): string | undefined {
    if (!version || !isVersion(version)) return undefined;
    const hasMinor = this.listAvailableVersions().some((release) => compareMinors(release, version) === 0);
    return hasMinor ? selectMergeBase(this.catalog, version) : undefined;
  }

  private async getRenderError(version: string): Promise<RefusalError | undefined> {
    const { part, cluster } = this.driverContext;
    try {
      await this.releases.render({ part, version, labels: cluster.labels });
      return undefined;
    } catch (error) {
      if (error instanceof RefusalError) return error;
      throw error;
    }
  }

  private async locateRelease(release: string): Promise<ReleaseObservation> {
    const known = this.fetchedKeys.size;
    const inPlace = await this.observeRelease(release, {});
    const isNothingNew = this.fetchedKeys.size === known;
    if (isNothingNew || inPlace.found.some(({ object }) => isWorkload(object))) return inPlace;
    const namespaceMapping = await findNamespaceMapping(
      this.releases,
      this.driverContext,
      release,
      this.live,
    );
    return Object.keys(namespaceMapping).length > 0
      ? this.observeRelease(release, namespaceMapping)
      : inPlace;
  }

  private async observeRelease(
    release: string,
    namespaceMapping: NamespaceMapping,
  ): Promise<ReleaseObservation> {
    const { part } = this.driverContext;
    const all = await loadRelease(this.releases, this.driverContext, release, namespaceMapping);
    const identifying = all.filter(
      (template) => isWorkload(template.object) || hasVersionMarker(part, template),
    );
    const templates = identifying.length > 0 ? identifying : all.filter(({ object }) => !isNamespace(object));
    await this.fetchObjects(templates);

    const found = templates.flatMap((template) => {
      const objects = hasTemplatedName(template)
        ? [...this.live.values()].filter((object) => matchesTemplateName(template, object))
        : [this.live.get(getObjectKey(template.object)) ?? []].flat();
      const hasMarker = hasVersionMarker(part, template);
      return objects.map((object) => ({
        object,
        template,
        markers: hasMarker ? getVersionMarkers(part, object, template.versioned) : [],
      }));
    });
    return {
      release,
      namespaceMapping,
      templates: all,
      found,
      expectsVersion: all.some((template) => hasVersionMarker(part, template)),
    };
  }

  private async fetchObjects(templates: ObjectTemplate[]): Promise<void> {
    const unfetched = templates.filter(({ object }) => !this.fetchedKeys.has(getObjectKey(object)));
    for (const { object } of unfetched) this.fetchedKeys.add(getObjectKey(object));
    const needsContent = ({ object, versioned }: ObjectTemplate): boolean =>
      isWorkload(object) || isInventory(object) || versioned.length > 0;
    for (const [key, object] of await fetchLive(this.driverContext.reader, unfetched, needsContent))
      this.live.set(key, object);
  }
}
