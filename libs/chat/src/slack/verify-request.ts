import { createHmac } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { z } from 'zod';
import type { ChatCommandRequest } from '../command-dispatcher.js';
import { isSameSecret } from '../constant-time-compare.js';
import { BUTTON_ACTION_ID, buildSlackMessage, unescapeText } from './message.js';

const MAX_CLOCK_SKEW_MS = 300_000;

/** Returns why the request fails signature verification, or `undefined` if it passes. `body` is the raw body. */
export function getSlackVerificationError(
  headers: IncomingHttpHeaders,
  body: Buffer,
  secret: string,
  now: number,
): string | undefined {
  const timestamp = String(headers['x-slack-request-timestamp']);
  const signature = createHmac('sha256', secret).update(`v0:${timestamp}:`).update(body).digest('hex');
  if (!isSameSecret(`v0=${signature}`, String(headers['x-slack-signature']))) {
    return 'The signature does not match FLEETSTEP_SLACK_SIGNING_SECRET';
  }
  const isFresh = /^\d+$/.test(timestamp) && Math.abs(now - Number(timestamp) * 1000) <= MAX_CLOCK_SKEW_MS;
  return isFresh ? undefined : "The timestamp is over 5 minutes from the hub's clock";
}

const commonFields = { trigger_id: z.string().optional(), response_url: z.string().optional() };

const commandSchema = z.object({
  ...commonFields,
  command: z.string(),
  text: z.string().default(''),
  user_id: z.string(),
  channel_id: z.string().optional(),
});

const interactionSchema = z.object({
  ...commonFields,
  type: z.literal('block_actions'),
  user: z.object({ id: z.string() }),
  channel: z.object({ id: z.string() }).optional(),
  actions: z.tuple([z.object({ action_id: z.literal(BUTTON_ACTION_ID), value: z.string() })]),
});

/** A slash command is a form. A pressed button is JSON in its field `payload`. */
export function parseSlackPayload(body: Buffer): unknown {
  const form = Object.fromEntries(new URLSearchParams(body.toString()));
  try {
    return form.payload === undefined ? form : JSON.parse(form.payload);
  } catch {
    return undefined;
  }
}

/** Returns `undefined` for other payloads, such as Slack's certificate checks. */
export function toSlackRequest(payload: unknown): ChatCommandRequest | undefined {
  const command = commandSchema.safeParse(payload).data;
  if (command) {
    return {
      ...getRequestOrigin(command),
      user: command.user_id,
      channel: command.channel_id,
      text: unescapeText(command.text),
      format: (response) => ({
        ...buildSlackMessage(response),
        response_type: response.isPublic ? 'in_channel' : 'ephemeral',
      }),
    };
  }
  const interaction = interactionSchema.safeParse(payload).data;
  return (
    interaction && {
      ...getRequestOrigin(interaction),
      user: interaction.user.id,
      channel: interaction.channel?.id,
      text: interaction.actions[0].value,
      // Always ephemeral: the rollout's thread informs the channel.
      format: (response) => ({
        ...buildSlackMessage(response),
        response_type: 'ephemeral',
        replace_original: response.replacesOriginal === true,
      }),
    }
  );
}

function getRequestOrigin(payload: {
  trigger_id?: string;
  response_url?: string;
}): Pick<ChatCommandRequest, 'service' | 'id' | 'responseUrl'> {
  return {
    service: 'slack',
    id: payload.trigger_id ?? JSON.stringify(payload),
    responseUrl: payload.response_url,
  };
}
