import type { KubeReader } from '#kube';
import { createAcceptableRefusal, formatList, type Refusal } from '#model';
import {
  getContainers,
  type Crd,
  getDisplayName,
  getApiGroup,
  isCrd,
  isWorkload,
  getObjectKey,
  type KubeObject,
  findReadableVersion,
  getCustomResourceType,
  getValueAt,
  findCrdVersion,
} from '#objects';
import { createUnreadableRefusal } from '../crd/preflight.js';
import { getImageName, listShippedObjects, type ValidationContext } from './context.js';

/** One hop's version of a CRD. */
export interface CrdStep {
  target: Crd;
  release: string;
  context: ValidationContext;
}

/** An API version that the cluster serves now, and the first hop that stops serving it. */
interface Retirement extends CrdStep {
  version: string;
}

/** The objects that one client wrote in one API version. */
interface ClientUsage {
  objectCount: number;
  sampleNames: string[];
}

/** `before-first-apply` is the API server's name for fields that have no known writer. */
const NON_CLIENTS = new Set(['fleetstep', 'before-first-apply']);
const SAMPLE_SIZE = 2;
const MAX_LISTED_CLIENTS = 10;

/** Refuses each hop that stops serving an API version that `managedFields` show a client still writes. */
export async function checkUnservedVersions(
  reader: KubeReader,
  live: Crd,
  steps: CrdStep[],
): Promise<Refusal[]> {
  const retirements = findRetirements(live, steps);
  const [first] = retirements;
  const readVersion = findReadableVersion(live);
  if (!first || !readVersion) return [];

  const trackers = retirements.map((retirement) => new ClientTracker(retirement));
  try {
    for await (const { items } of reader.listPages({
      ...getCustomResourceType(live, readVersion),
      metadataOnly: true,
    }))
      for (const object of items) for (const tracker of trackers) tracker.addObject(object);
  } catch (error) {
    return [createUnreadableRefusal(live, first.release, error)];
  }
  return trackers.flatMap((tracker) => tracker.getRefusals());
}

function findRetirements(live: Crd, steps: CrdStep[]): Retirement[] {
  return live.spec.versions.flatMap(({ name: version, served }) => {
    const index = steps.findIndex(({ target }) => !findCrdVersion(target, version)?.served);
    const step = served ? steps[index] : undefined;
    const previous = steps[index - 1]?.target ?? live;
    // With no version in common there must be no objects at all, which `stored-version` reports.
    const sharesVersion = previous.spec.versions.some(
      ({ name }) => step && findCrdVersion(step.target, name),
    );
    return step && sharesVersion ? [{ ...step, version }] : [];
  });
}

/** Finds the clients of one retired version as objects are listed. It keeps no object. */
class ClientTracker {
  private readonly usages = new Map<string, ClientUsage>();
  private readonly shippedKeys: Set<string>;
  /** Field managers of the product's own controllers, which the path upgrades. Empty if it ships none. */
  private readonly ownManagers: Set<string>;
  private readonly ownGroups: Set<unknown>;

  constructor(private readonly retirement: Retirement) {
    const { context } = retirement;
    const shipped = listShippedObjects(context);
    const workloads = shipped.filter(isWorkload);
    this.shippedKeys = new Set(shipped.map(getObjectKey));
    this.ownGroups = new Set(shipped.filter(isCrd).map((crd) => getValueAt(crd, 'spec', 'group')));
    this.ownManagers = new Set(
      workloads.flatMap((candidate) => [context.productName, ...getExecutableNames(candidate)]),
    );
  }

  addObject(object: KubeObject): void {
    const { managedFields = [], ownerReferences = [] } = object.metadata;
    if (this.ownManagers.size > 0) {
      // The controller of a kind writes its status, and creates the objects that its other kinds own.
      for (const { manager = '', subresource } of managedFields)
        if (subresource === 'status' && !isKubectl(manager)) this.ownManagers.add(manager);
      if (ownerReferences.some((owner) => owner.controller && this.ownGroups.has(getApiGroup(owner)))) return;
    }
    if (this.shippedKeys.has(getObjectKey(object))) return;
    for (const manager of findManagers(object, this.retirement)) {
      const usage = this.usages.getOrInsert(manager, { objectCount: 0, sampleNames: [] });
      if (usage.objectCount++ < SAMPLE_SIZE) usage.sampleNames.push(getDisplayName(object));
    }
  }

  getRefusals(): Refusal[] {
    const { target, release, version } = this.retirement;
    const clients = [...this.usages]
      .filter(([manager]) => !this.ownManagers.has(manager))
      .map(
        ([manager, usage]) => `${manager} (${formatList(usage.sampleNames, SAMPLE_SIZE, usage.objectCount)})`,
      )
      .sort();
    if (clients.length === 0) return [];
    const object = getDisplayName(target);
    const servedVersions = target.spec.versions.filter(({ served }) => served).map(({ name }) => name);
    const remedy =
      servedVersions.length > 0
        ? `Have each write those objects in ${servedVersions.join(' or ')} first, stopping at an earlier release if the cluster does not serve that yet.`
        : 'Stop those clients and delete the objects first.';
    const message = `${object}: ${release} stops serving ${target.spec.group}/${version}, which these clients (field managers) still write: ${formatList(clients, MAX_LISTED_CLIENTS)}. ${remedy}`;
    return [createAcceptableRefusal({ code: 'unserved-version', object, path: version }, message)];
  }
}

/** Managers whose latest write of `object` used the retired version. The server keeps older entries beside newer ones. */
function findManagers({ metadata }: KubeObject, { target, version }: Retirement): Set<string> {
  const { managedFields = [] } = metadata;
  const retiredApiVersion = `${target.spec.group}/${version}`;
  const hasMigrated = (manager: string, since: string): boolean =>
    managedFields.some(
      ({ manager: other = '', apiVersion, time = '' }) =>
        apiVersion !== retiredApiVersion &&
        time >= since &&
        (other === manager || (isKubectl(manager) && isKubectl(other))),
    );
  return new Set(
    managedFields.flatMap(({ manager = '', apiVersion, time = '' }) =>
      apiVersion !== retiredApiVersion || NON_CLIENTS.has(manager) || hasMigrated(manager, time)
        ? []
        : [manager],
    ),
  );
}

/** kubectl has a field manager for each of its commands. */
function isKubectl(manager: string): boolean {
  return /^kubectl(?:-|$)/.test(manager);
}

/** A client's default field manager is the name of its executable. */
function getExecutableNames(workload: KubeObject): string[] {
  return [
    workload.metadata.name,
    ...getContainers(workload).flatMap((container) => [
      container.name,
      getImageName(container),
      String(getValueAt(container, 'command', 0) ?? container.name).replace(/.*\//, ''),
    ]),
  ];
}
