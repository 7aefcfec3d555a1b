import { type FieldMapping, fromStored, toStored } from './stored-names.js';
import type { VersionedHashStore } from './versioned-hashes.js';

/** In-memory state that mirrors a versioned hash. */
export interface ChangeTracked {
  /** Sets a field to its stored value, or deletes it, without tracking a change. */
  load(field: string, value: unknown): void;
  /** The fields that were changed since the last call. */
  takeChanges(): Map<string, unknown>;
  readonly live: boolean;
}

interface Transaction<State> {
  update(state: State): unknown;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/**
 * Runs transactions on a cached copy of a versioned hash, and commits them only if the copy was current.
 * Transactions that arrive during a commit are batched into the next, which bounds the load on Redis.
 */
export class OptimisticCache<State extends ChangeTracked> {
  private state: State;
  private stored = new Map<string, string>();
  private changedAt = new Map<string, number>();
  private currentRevision = 0;
  private epoch = -1;
  private waiting: Transaction<State>[] = [];
  private running = false;

  constructor(
    private readonly versionedHashes: VersionedHashStore,
    private readonly id: string,
    private readonly create: () => State,
    private readonly mapping: FieldMapping = {},
  ) {
    this.state = create();
  }

  /** For use inside a transaction. */
  get revision(): number {
    return this.currentRevision;
  }

  /** For use inside a transaction. */
  getFieldsChangedAfter(revision: number): string[] {
    const fields: string[] = [];
    for (const [field, changeRevision] of this.changedAt) if (changeRevision > revision) fields.push(field);
    return fields;
  }

  /** `update` may run more than once. If it throws, it must do so before it modifies the state. */
  transact<Result>(update: (state: State) => Result): Promise<Result> {
    return new Promise<Result>((resolve, reject) => {
      this.waiting.push({ update, resolve, reject });
      if (!this.running) void this.drain();
    });
  }

  private async drain(): Promise<void> {
    this.running = true;
    while (this.waiting.length > 0) {
      const batch = this.waiting.splice(0);
      try {
        while (!(await this.tryCommit(batch))) await this.loadChanges();
      } catch (error) {
        this.epoch = -1;
        for (const transaction of batch) transaction.reject(error);
      }
    }
    this.running = false;
  }

  private async tryCommit(batch: Transaction<State>[]): Promise<boolean> {
    if (this.epoch !== this.versionedHashes.epoch) return false;
    const callbacks = batch.map((transaction) => this.runTransaction(transaction));
    const fields = new Map(
      [...this.state.takeChanges()].map(([field, value]) => [
        field,
        JSON.stringify(toStored(value, this.mapping)),
      ]),
    );
    if (
      !(await this.versionedHashes.commit(
        this.id,
        { revision: this.currentRevision, fields },
        this.state.live,
      ))
    ) {
      for (const field of fields.keys())
        this.state.load(field, this.decode(this.stored.get(field) ?? 'null'));
      return false;
    }
    if (fields.size > 0) this.recordChanges(this.currentRevision + 1, fields);
    for (const callback of callbacks) callback();
    return true;
  }

  private runTransaction(transaction: Transaction<State>): () => void {
    try {
      const result = transaction.update(this.state);
      return () => transaction.resolve(result);
    } catch (error) {
      return () => transaction.reject(error);
    }
  }

  private async loadChanges(): Promise<void> {
    if (this.epoch !== this.versionedHashes.epoch) this.reset();
    const { revision, fields } = await this.versionedHashes.getChangesAfter(this.id, this.currentRevision);
    if (revision < this.currentRevision) {
      this.epoch = -1;
      return;
    }
    for (const [field, value] of fields) this.state.load(field, this.decode(value));
    this.recordChanges(revision, fields);
  }

  private decode(json: string): unknown {
    return fromStored(JSON.parse(json), this.mapping);
  }

  private reset(): void {
    this.epoch = this.versionedHashes.epoch;
    this.state = this.create();
    this.stored = new Map();
    this.changedAt = new Map();
    this.currentRevision = 0;
  }

  private recordChanges(revision: number, fields: Map<string, string>): void {
    this.currentRevision = revision;
    for (const [field, value] of fields) {
      this.stored.set(field, value);
      this.changedAt.set(field, revision);
    }
  }
}
