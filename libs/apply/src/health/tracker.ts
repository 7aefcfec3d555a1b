import { hasHealth, isCrd, getObjectKey, type KubeObject } from '#objects';
import { indexByKey } from '../collections.js';
import { isJob } from '../kinds.js';
import type { NodeScope } from './daemon-sets.js';
import { type PlannedWrite, RevertDetector } from './reverts.js';

/** State shared by the health waits of one hop or rollback, so that later stages still check earlier ones. */
export class HopTracker {
  readonly nodeScope: NodeScope;
  /** By object key. */
  readonly warnings = new Map<string, string>();
  private readonly writes: Map<string, PlannedWrite>;
  private readonly detectors = new Map<string, RevertDetector>();

  /** `version` is the hop's target, and is absent in a rollback. */
  constructor(
    writes: PlannedWrite[],
    private readonly version?: string,
  ) {
    this.writes = new Map(writes.map((write) => [getObjectKey(write.after), write]));
    this.nodeScope = { sinceMs: Date.now(), isUpgrade: version !== undefined };
  }

  /** The tracked objects, as first seen. */
  get objects(): KubeObject[] {
    return [...this.detectors.values()].map(({ observed }) => observed);
  }

  /** Registers objects whose stage has been written. Returns them with the earlier ones that must stay healthy. */
  track(objects: KubeObject[]): KubeObject[] {
    const earlier = this.objects.filter((object) => hasHealth(object) && !isCrd(object) && !isJob(object));
    for (const object of objects) {
      const planned = this.writes.get(getObjectKey(object)) ?? { before: object, after: object };
      // A rollback keeps later edits, so the written object is its expected state.
      const write = this.version === undefined ? { ...planned, after: object } : planned;
      this.detectors.getOrInsertComputed(
        getObjectKey(object),
        () => new RevertDetector(write, object, this.version),
      );
    }
    return [...indexByKey([...earlier, ...objects]).values()];
  }

  getDetector(object: KubeObject): RevertDetector | undefined {
    return this.detectors.get(getObjectKey(object));
  }
}
