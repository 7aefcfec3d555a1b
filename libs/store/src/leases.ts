import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import { UserError } from '#model';
import { buildRedisKey } from './keys.js';
import { defineScript } from './lua-script.js';
import { SCHEMA } from './schema.js';

const DEFAULT_TTL_MS = 15_000;
/** The holder treats a lease as lost after this fraction of its TTL, to allow for requests in flight. */
const VALID_TTL_FRACTION = 0.8;

const renewScript = defineScript(`
  if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
  return redis.call('PEXPIRE', KEYS[1], ARGV[2])`);
const releaseScript = defineScript(`
  if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
  return redis.call('DEL', KEYS[1])`);

export class LeaseLostError extends Error {
  constructor() {
    super('The lease was lost.');
  }
}

export class Lease {
  private readonly lost = new AbortController();
  private readonly timer: NodeJS.Timeout;

  constructor(
    private readonly redis: Redis,
    readonly key: string,
    readonly token: string,
    private readonly lifetime: number,
    private renewedAt: number,
  ) {
    this.timer = setInterval(() => void this.renew(), lifetime / 5);
  }

  /** Aborts when the lease is lost or released. */
  get signal(): AbortSignal {
    return this.lost.signal;
  }

  /** Throws unless the lease is certainly still held. It uses the local clock, so it detects a process pause. */
  readonly guard = (): void => {
    if (this.isExpired()) this.end();
    this.signal.throwIfAborted();
  };

  async release(): Promise<void> {
    this.end();
    // If this fails, the lease expires.
    await releaseScript(this.redis, [this.key], [this.token]).catch(() => {});
  }

  private isExpired(): boolean {
    return Math.abs(Date.now() - this.renewedAt) > this.lifetime * VALID_TTL_FRACTION;
  }

  private async renew(): Promise<void> {
    if (this.isExpired()) return this.end();
    const requestedAt = Date.now();
    const reply = await renewScript<number>(this.redis, [this.key], [this.token, this.lifetime]).catch(
      () => null,
    );
    if (reply === 1) this.renewedAt = requestedAt;
    else if (reply === 0) this.end();
  }

  private end(): void {
    clearInterval(this.timer);
    if (!this.signal.aborted) this.lost.abort(new LeaseLostError());
  }
}

export class LeaseManager {
  /** By lease name, the last queued local caller. Local callers queue here instead of polling Redis. */
  private readonly queueTails = new Map<string, Promise<unknown>>();

  constructor(private readonly redis: Redis) {}

  /** Returns `undefined` if the lease is already held. `getHolder` returns `holder` to other processes. */
  async acquire(name: string, ttlMs = DEFAULT_TTL_MS, holder = ''): Promise<Lease | undefined> {
    const key = buildRedisKey(SCHEMA.leases, name);
    // The hostname and pid identify the holder to an operator.
    const token = `${hostname()}/${process.pid}/${randomUUID()}/${holder}`;
    const requestedAt = Date.now();
    const reply = await this.redis.set(key, token, 'PX', ttlMs, 'NX');
    return reply === 'OK' ? new Lease(this.redis, key, token, ttlMs, requestedAt) : undefined;
  }

  async isHeld(name: string): Promise<boolean> {
    return (await this.redis.exists(buildRedisKey(SCHEMA.leases, name))) === 1;
  }

  /** Undefined if the lease is free, and empty if its holder gave no name. */
  async getHolder(name: string): Promise<string | undefined> {
    return (await this.redis.get(buildRedisKey(SCHEMA.leases, name)))?.split('/').slice(3).join('/');
  }

  /** Runs `work`, which must be short, under the lease `name`. */
  runExclusive<Result>(name: string, work: (lease: Lease) => Promise<Result>): Promise<Result> {
    const deadline = Date.now() + 2 * DEFAULT_TTL_MS;
    const run = (): Promise<Result> => this.acquireAndRun(name, deadline, work);
    const queued = (this.queueTails.get(name)?.then(run, run) ?? run()).finally(() => {
      if (this.queueTails.get(name) === queued) this.queueTails.delete(name);
    });
    this.queueTails.set(name, queued);
    return queued;
  }

  private async acquireAndRun<Result>(
    name: string,
    deadline: number,
    work: (lease: Lease) => Promise<Result>,
  ): Promise<Result> {
    while (Date.now() < deadline) {
      const lease = await this.acquire(name);
      if (lease) return work(lease).finally(() => lease.release());
      await sleep(20);
    }
    throw new UserError('unavailable', `Another request is still working on ${name}. Try again.`);
  }
}
