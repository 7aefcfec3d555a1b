import { z } from 'zod';
import { retryOnConflict, type ResourceAttributes, type KubeReader, type KubeWriter } from '#kube';
import type { Refusal } from '#model';
import type { KubeObject } from '#objects';
import type { PartState } from '#planner';
import { isWildcardPatch, isVersion } from '#versions';

const NAMESPACE = 'kube-system';
const MAX_WRITE_ATTEMPTS = 5;

const version = z.string().refine((text) => isVersion(text) || isWildcardPatch(text));
const partStateSchema = z.object({
  version: version.optional(),
  digest: z
    .string()
    .regex(/^[\w:]+$/)
    .optional(),
  open: z.object({ from: version.nullable(), to: version }).optional(),
});

/** A ConfigMap that records a product's hops in progress on a cluster, so that any hub can finish them. */
export class StateConfigMap {
  private readonly blank: KubeObject;
  private live?: KubeObject;
  private loading?: Promise<void>;

  constructor(
    private readonly reader: KubeReader,
    product: string,
  ) {
    const labels = { 'app.kubernetes.io/managed-by': 'fleetstep' };
    const metadata = { name: `fleetstep-${product}`, namespace: NAMESPACE, labels };
    this.blank = { apiVersion: 'v1', kind: 'ConfigMap', metadata };
  }

  get access(): ResourceAttributes[] {
    const attributes = { group: '', resource: 'configmaps', namespace: NAMESPACE };
    return [
      { ...attributes, verb: 'create' },
      { ...attributes, verb: 'update', name: this.blank.metadata.name },
    ];
  }

  /** Returns `undefined` if the entry for `part` is missing or fails schema validation. */
  async getPartState(part: string): Promise<PartState | undefined> {
    await (this.loading ?? this.load());
    const text = this.data[part];
    try {
      return text === undefined ? undefined : partStateSchema.parse(JSON.parse(text));
    } catch {
      return undefined;
    }
  }

  load(): Promise<void> {
    return (this.loading = this.reader.get(this.blank).then((live) => void (this.live = live)));
  }

  async write(writer: KubeWriter, records: Map<string, PartState | undefined>): Promise<void> {
    const changes = [...records].map(([part, record]) => [part, record && JSON.stringify(record)] as const);
    const writeChanges = async (attempt: number): Promise<void> => {
      await ((attempt === 1 && this.loading) || this.load());
      if (changes.every(([part, text]) => this.data[part] === text)) return;
      const data = { ...this.data, ...Object.fromEntries(changes) };
      this.live = await (this.live
        ? writer.update({ ...this.live, data })
        : writer.create({ ...this.blank, data }));
    };
    await retryOnConflict(writeChanges, { maxAttempts: MAX_WRITE_ATTEMPTS, statuses: [404, 409] });
  }

  private get data(): Record<string, string> {
    return (this.live?.data ?? {}) as Record<string, string>;
  }
}

export async function checkConfigMapAccess(reader: KubeReader, product: string): Promise<Refusal[]> {
  const denied = await reader.findDeniedAccess(new StateConfigMap(reader, product).access);
  if (denied.length === 0) return [];
  const verbs = denied.map(({ verb }) => verb).join(' and ');
  const message = `The credentials may not ${verbs} ConfigMap/${NAMESPACE}/fleetstep-${product}, in which open hops are recorded. Grant that, or register the cluster with other credentials.`;
  return [{ code: 'forbidden', message }];
}
