import type { IncomingHttpHeaders } from 'node:http';
import { WebhookClient } from '#http';
import type { ChatService } from '#model';
import type { NotifierDependencies } from '#notifications';
import { CommandDispatcher, type ChatCommandRequest } from './command-dispatcher.js';
import { hasToken, parseMattermostRequest } from './mattermost.js';
import type { ChatSettings } from './settings.js';
import { getSlackVerificationError, parseSlackPayload, toSlackRequest } from './slack/verify-request.js';

export interface IncomingRequest {
  headers: IncomingHttpHeaders;
  body: Buffer;
}

export interface Chat {
  /** Returns the reason if the request is rejected. Otherwise dispatches it in the background. */
  receive(service: ChatService, request: IncomingRequest): string | undefined;
  stop(): Promise<void>;
}

/** Imports the Slack SDK only for the features whose token is set. */
export async function startChat(hub: NotifierDependencies, settings: ChatSettings): Promise<Chat> {
  const { signingSecret, appToken, botToken, slackApi, mattermostTokens } = settings;
  const client = new WebhookClient();
  const { dispatcher } = client;
  const commandDispatcher = new CommandDispatcher(hub, client);
  const dispatchRequest = (request: ChatCommandRequest | undefined): undefined =>
    void (request && commandDispatcher.dispatch(request));
  const receiveSlackPayload = (payload: unknown): undefined => dispatchRequest(toSlackRequest(payload));

  const stops = [
    botToken && (await import('./slack/threads.js')).startThreadSync(hub, settings, dispatcher),
    appToken &&
      (await import('./slack/socket.js')).startSocketMode({
        appToken,
        slackApi,
        dispatcher,
        log: hub.log,
        receive: receiveSlackPayload,
      }),
  ];

  return {
    receive(service, { headers, body }) {
      if (service === 'slack') {
        if (!signingSecret) return 'FLEETSTEP_SLACK_SIGNING_SECRET is not set';
        return (
          getSlackVerificationError(headers, body, signingSecret, Date.now()) ??
          receiveSlackPayload(parseSlackPayload(body))
        );
      }
      const form = new URLSearchParams(body.toString());
      if (!hasToken(form, mattermostTokens)) return 'The token is not in FLEETSTEP_MATTERMOST_TOKEN';
      return dispatchRequest(parseMattermostRequest(form));
    },

    async stop() {
      await Promise.all(stops.map((stop) => stop && stop()));
      await commandDispatcher.close();
      await client.close();
    },
  };
}
