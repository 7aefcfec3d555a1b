import type { KnownBlock } from '@slack/web-api';
import { truncateText } from '#presentation';
import { formatCodeBlocks, type ChatResponse } from '../response.js';

export const BUTTON_ACTION_ID = 'fleetstep-command';

const MAX_SECTION_LENGTH = 3000;
/** Slack also rejects blocks that total about 13,000 characters. */
const MAX_SECTIONS = 3;
const MAX_LABEL_LENGTH = 75;

function escapeText(text: string): string {
  return text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
}

export function unescapeText(text: string): string {
  return text.replaceAll('&lt;', '<').replaceAll('&gt;', '>').replaceAll('&amp;', '&');
}

export function buildSlackMessage({ title, lines = [], button }: ChatResponse): {
  text: string;
  blocks: KnownBlock[];
} {
  const sections = [
    `*${escapeText(title)}*`,
    ...formatCodeBlocks(lines, MAX_SECTION_LENGTH, MAX_SECTIONS, escapeText),
  ];
  // Without `verbatim`, Slack turns a bare @here into a mention.
  const blocks = sections.map((text): KnownBlock => ({
    type: 'section',
    text: { type: 'mrkdwn', text, verbatim: true },
  }));
  if (button) {
    const text = { type: 'plain_text', text: truncateText(button.label, MAX_LABEL_LENGTH) } as const;
    blocks.push({
      type: 'actions',
      elements: [
        { type: 'button', style: 'primary', action_id: BUTTON_ACTION_ID, text, value: button.command },
      ],
    });
  }
  return { text: escapeText(title), blocks };
}
