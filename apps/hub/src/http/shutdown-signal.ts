import type { FastifyReply } from 'fastify';
import { UserError } from '#model';

/** Aborts long-polling requests and event streams at shutdown. */
export class ShutdownSignal {
  private readonly controllers = new Set<AbortController>();
  private isShuttingDown = false;

  /** Returns a signal that aborts when the client disconnects or the hub shuts down. */
  createRequestSignal(reply: FastifyReply): AbortSignal {
    if (this.isShuttingDown || reply.raw.destroyed) return AbortSignal.abort();
    const controller = new AbortController();
    this.controllers.add(controller);
    reply.raw.once('close', () => {
      this.controllers.delete(controller);
      controller.abort();
    });
    return controller.signal;
  }

  /** Rejects on disconnect or shutdown. `operation` itself is not canceled. */
  waitUnlessAborted<Result>(reply: FastifyReply, operation: Promise<Result>): Promise<Result> {
    const signal = this.createRequestSignal(reply);
    return new Promise((resolve, reject) => {
      const onAbort = (): void => reject(createShutdownError());
      operation.then(resolve, reject);
      if (signal.aborted) onAbort();
      else signal.addEventListener('abort', onAbort);
    });
  }

  /** Throws once shutdown has begun. */
  throwIfShuttingDown(): void {
    if (this.isShuttingDown) throw createShutdownError();
  }

  abortAll(): void {
    this.isShuttingDown = true;
    for (const controller of this.controllers) controller.abort();
  }
}

function createShutdownError(): UserError {
  return new UserError('unavailable', 'The hub is stopping. Try again after it restarts.');
}
