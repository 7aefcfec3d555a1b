import type { ChatCommandRequest } from './command-dispatcher.js';
import { formatCodeBlocks, type ChatResponse } from './response.js';
import { isSameSecret } from './constant-time-compare.js';

/** Some servers reject posts of over 4,000 characters. */
const MAX_BLOCK_LENGTH = 3200;

/** Mattermost does not sign requests. It sends the slash command's token. */
export function hasToken(form: URLSearchParams, tokens: string[]): boolean {
  return tokens.some((token) => isSameSecret(token, form.get('token') ?? ''));
}

export function parseMattermostRequest(form: URLSearchParams): ChatCommandRequest | undefined {
  const user = form.get('user_id');
  const responseUrl = form.get('response_url');
  if (!user || !responseUrl) return undefined;
  return {
    service: 'mattermost',
    id: `${form.get('trigger_id')} ${responseUrl}`,
    user,
    channel: form.get('channel_id') ?? undefined,
    text: form.get('text') ?? '',
    responseUrl,
    format: formatResponse,
  };
}

/** A button callback would not include the token, so the button's command is shown as text. */
function formatResponse({ title, lines = [], button, isPublic }: ChatResponse): object {
  const commandLines = button ? [`${button.label}: \`/fleetstep ${button.command}\``] : [];
  return {
    response_type: isPublic ? 'in_channel' : 'ephemeral',
    text: [`**${title}**`, ...formatCodeBlocks(lines, MAX_BLOCK_LENGTH, 1), ...commandLines].join('\n'),
    // Otherwise Mattermost turns <!channel> into a mention, even in a code block.
    skip_slack_parsing: true,
  };
}
