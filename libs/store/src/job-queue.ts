import { Queue, Worker } from 'bullmq';
import type { Redis } from 'ioredis';
import { RefusalError, UserError, type ErrorKind, type OperatorChange, type ResolvedProduct } from '#model';
import type { KeyValueStores } from './key-value-store.js';
import { buildRedisKey } from './keys.js';
import type { PubSub } from './pub-sub.js';
import { RpcChannel } from './rpc.js';
import { SCHEMA } from './schema.js';

/** A user's direct request to clusters. It is dropped if it is still queued at its job's `until`. */
export type ClusterRequest =
  | { what: 'discover'; presets: ResolvedProduct[]; offline: boolean }
  | { what: 'doctor' }
  | { what: 'operators'; name?: string }
  | { what: 'set-operator'; name: string; change: OperatorChange; isAdmin: boolean };

/** A job names what to reconcile, so a lost or repeated job is harmless. */
export type Job =
  | { kind: 'plan'; plan: string }
  | { kind: 'start'; rollout: string }
  | { kind: 'visit' | 'survey'; rollout: string; cluster: string }
  | { kind: 'observe'; product: string; clusters: string[] }
  | { kind: 'list'; product: string; reply: string }
  | { kind: 'download'; product: string; version: string; reply: string }
  | { kind: 'call'; call: ClusterRequest; clusters: string[]; until: number; reply: string }
  | { kind: 'warm'; product: string };

export type JobHandler = (job: Job) => Promise<void>;

type JobEnvelope = Job & { receipt?: string };

type RpcResponse<Result> = { result: Result } | { kind: ErrorKind; message: string };

/** Hops and replans mostly wait on clusters, so they have separate queues and cannot delay other jobs. */
const QUEUES = ['work', 'hops', 'surveys'] as const;
type QueueName = (typeof QUEUES)[number];

const JOB_CONCURRENCY = 500;
const prefix = buildRedisKey(SCHEMA.queues);

export class JobQueue {
  private readonly queues = new Map<QueueName, Queue<JobEnvelope>>();
  private readonly receipts: RpcChannel<true>;
  private readonly responses: RpcChannel<unknown>;

  constructor(
    private readonly redis: Redis,
    pubSub: PubSub,
    records: KeyValueStores,
  ) {
    this.receipts = new RpcChannel(pubSub, records.jobReceipts);
    this.responses = new RpcChannel(pubSub, records.rpcResponses);
  }

  async add(...jobs: Job[]): Promise<void> {
    await this.addAll(jobs);
  }

  async addAll(jobs: JobEnvelope[]): Promise<void> {
    for (const name of QUEUES) {
      const queueJobs = jobs.filter((job) => getQueueName(job) === name);
      if (queueJobs.length > 0)
        await this.queue(name).addBulk(queueJobs.map((data) => ({ name: data.kind, data })));
    }
  }

  /** Adds a job and waits until a worker has run it. */
  async run(job: Job, timeoutMs: number): Promise<void> {
    if (await this.receipts.sendRequest((receipt) => this.addAll([{ ...job, receipt }]), timeoutMs)) return;
    throw new UserError('unavailable', 'No worker finished the job in time. Check that one is running.');
  }

  /** Adds a job and returns the result that its worker sends, or `undefined` after `timeoutMs`. */
  async sendRequest<Result>(
    buildJob: (requestId: string) => Job,
    timeoutMs: number,
  ): Promise<Result | undefined> {
    const response = (await this.responses.sendRequest((id) => this.add(buildJob(id)), timeoutMs)) as
      RpcResponse<Result> | undefined;
    if (!response || 'result' in response) return response?.result;
    throw new UserError(response.kind, response.message);
  }

  /** Sends the result of `work`, or its `UserError` or `RefusalError`, to the caller of `sendRequest`. */
  async sendResponse(requestId: string, work: Promise<object>): Promise<void> {
    const response = await work.then(
      (result) => ({ result }),
      (error: unknown) => {
        if (!(error instanceof UserError || error instanceof RefusalError)) throw error;
        return { kind: error instanceof UserError ? error.kind : 'conflict', message: error.message };
      },
    );
    await this.responses.sendResponse(requestId, response);
  }

  /** Whether jobs of this kind are still waiting for a worker. */
  async isBacklogged(job: Job): Promise<boolean> {
    return (await this.queue(getQueueName(job)).getWaitingCount()) > 0;
  }

  /** The number of waiting jobs in each queue, and the enqueue time of the oldest. */
  getBacklog(): Promise<{ queue: string; waiting: number; since?: number }[]> {
    return Promise.all(
      QUEUES.map(async (name) => {
        const queue = this.queue(name);
        const [waiting, [oldest]] = await Promise.all([queue.getWaitingCount(), queue.getWaiting(0, 0)]);
        return { queue: name, waiting, since: oldest?.timestamp };
      }),
    );
  }

  /** Returns a function that stops the consumer and waits for its running jobs. */
  consume(handler: JobHandler, onError: (error: Error) => void): () => Promise<void> {
    const connection = this.redis.duplicate({ maxRetriesPerRequest: null }).on('error', () => {});
    const running = new Set<Promise<void>>();
    const handleJob = async ({ receipt, ...job }: JobEnvelope): Promise<void> => {
      await handler(job);
      if (receipt) await this.receipts.sendResponse(receipt, true);
    };
    const processJob = ({ data }: { data: JobEnvelope }): Promise<void> => {
      const run: Promise<void> = handleJob(data)
        .catch(onError)
        .finally(() => running.delete(run));
      running.add(run);
      return run;
    };
    const options = { connection, prefix, concurrency: JOB_CONCURRENCY };
    const workers = QUEUES.map((name) =>
      new Worker<JobEnvelope>(name, processJob, options).on('error', onError),
    );
    return async () => {
      // Forced, because a graceful close waits for Redis, which may be unreachable.
      await Promise.all(workers.map((worker) => worker.close(true)));
      await Promise.all(running);
      connection.disconnect();
    };
  }

  async close(): Promise<void> {
    await Promise.all([...this.queues.values()].map((queue) => queue.close()));
  }

  private queue(name: QueueName): Queue<JobEnvelope> {
    const queue =
      this.queues.get(name) ??
      new Queue<JobEnvelope>(name, {
        connection: this.redis,
        prefix,
        defaultJobOptions: { removeOnComplete: true, removeOnFail: true },
        streams: { events: { maxLen: 100 } },
      }).on('error', () => {});
    this.queues.set(name, queue);
    return queue;
  }
}

function getQueueName(job: Job): QueueName {
  if (job.kind === 'visit') return 'hops';
  return job.kind === 'survey' ? 'surveys' : 'work';
}
