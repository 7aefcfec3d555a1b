import { setTimeout as sleep } from 'node:timers/promises';
import type { WebhookClient } from '#http';
import { UserError, type ChatService } from '#model';
import type { NotifierDependencies } from '#notifications';
import { toOutageError } from '#store';
import { runCommand } from './command-parser.js';
import type { ChatResponse } from './response.js';

/** The time that in-flight commands have to finish at shutdown. */
const SHUTDOWN_GRACE_MS = 2000;
const POST_DELAYS_MS = [0, 1000, 4000];
const SHUTDOWN_RESPONSE: ChatResponse = {
  title: 'The hub is stopping. After it restarts, check the status and repeat the command.',
};

/** A slash command or button interaction that has been verified to come from `service`. */
export interface ChatCommandRequest {
  service: ChatService;
  /** The deduplication key: the same for every redelivery of the request. */
  id: string;
  user: string;
  channel?: string;
  text: string;
  responseUrl?: string;
  /** Converts a response to the service's payload format. */
  format(response: ChatResponse): object;
}

/** Processes acknowledged requests, and posts the responses. */
export class CommandDispatcher {
  private readonly inFlight = new Map<ChatCommandRequest, Promise<void>>();
  private closed = false;

  constructor(
    private readonly hub: NotifierDependencies,
    private readonly client: WebhookClient,
  ) {}

  dispatch(request: ChatCommandRequest): void {
    this.inFlight.set(
      request,
      this.processRequest(request).finally(() => this.inFlight.delete(request)),
    );
  }

  async close(): Promise<void> {
    const waitForGracePeriod = (): Promise<void> => sleep(SHUTDOWN_GRACE_MS, undefined, { ref: false });
    await Promise.race([Promise.all(this.inFlight.values()), waitForGracePeriod()]);
    await Promise.race([
      Promise.all([...this.inFlight.keys()].map((request) => this.post(request, SHUTDOWN_RESPONSE))),
      waitForGracePeriod(),
    ]);
    this.closed = true;
  }

  private async processRequest(request: ChatCommandRequest): Promise<void> {
    let hasResponse = false;
    const respond = async (): Promise<true> => {
      const response = await this.executeCommand(request).catch((error: unknown) =>
        this.buildErrorResponse(error),
      );
      hasResponse = true;
      await this.post(request, response);
      return true;
    };
    try {
      await this.hub.services.idempotency.runOnce(`chat ${request.service} ${request.id}`, '', respond);
    } catch (error) {
      // A conflict means that another delivery of the request is being processed.
      if (hasResponse || (error instanceof UserError && error.kind === 'conflict')) return;
      await this.post(request, this.buildErrorResponse(error));
    }
  }

  private async executeCommand(request: ChatCommandRequest): Promise<ChatResponse> {
    const { services, store } = this.hub;
    const { service: via, user, channel: from, text } = request;
    const caller = await services.findLinkedCaller(via, user);
    if (!caller) {
      await services.recordDenial(
        { name: `${via}:${user}`, via, from },
        { action: 'chat.command', detail: 'not linked' },
      );
      return {
        title: 'You are not linked to fleetstep, so nothing was done. Ask one of its admins to run:',
        lines: [
          `fleetstep chat link ${via} ${user} --role viewer`,
          '',
          'The other roles are approver, operator and admin.',
        ],
      };
    }
    const postProgress = (response: ChatResponse): Promise<void> => this.post(request, response);
    const response = await runCommand(
      { session: services.forCaller({ ...caller, from }), store, postProgress },
      text,
    );
    // Slack shows a public response without the command or its author.
    return response.isPublic
      ? { ...response, lines: [...(response.lines ?? []), `By ${caller.user ?? caller.name}`] }
      : response;
  }

  private buildErrorResponse(error: unknown): ChatResponse {
    const userError = error instanceof UserError ? error : toOutageError(error);
    if (userError)
      return {
        title: userError.kind === 'forbidden' ? 'Not permitted.' : 'Not done.',
        lines: [userError.message.trimEnd()],
      };
    if (!this.closed) this.hub.log.error({ err: error }, 'A chat command failed');
    return { title: "That failed inside the hub. The hub's log has the cause." };
  }

  private async post(
    { service, responseUrl, format }: ChatCommandRequest,
    response: ChatResponse,
  ): Promise<void> {
    if (!responseUrl) return;
    const body = JSON.stringify(format(response));
    for (const delayMs of POST_DELAYS_MS) {
      if (delayMs > 0) await sleep(delayMs, undefined, { ref: false });
      if (this.closed) return;
      const { delivered, status = 500, outcome } = await this.client.post(responseUrl, body);
      if (delivered) return;
      this.hub.log.warn({ service, outcome }, 'Failed to post a chat response');
      if (status < 500 && status !== 429) return;
    }
  }
}
