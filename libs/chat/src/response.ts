import { formatLine, truncateText, type StyledLine } from '#presentation';

const MAX_LINE_LENGTH = 500;
/** The characters reserved for the truncation notice. */
const TRUNCATION_NOTICE_LENGTH = 80;

export interface ChatResponse {
  /** Trusted text only: literals and validated names. */
  title: string;
  /** Untrusted text. It is rendered in a code block, which disables mentions, links and markup. */
  lines?: StyledLine[];
  /** A button that runs `command`. */
  button?: { label: string; command: string };
  /** If true, the whole channel sees the response. Default: only the requester. */
  isPublic?: boolean;
  /** If true, the response replaces the message whose button was pressed. */
  replacesOriginal?: boolean;
}

/** Returns at most `maxBlocks` code blocks, each within `maxLength` characters after `escape` is applied. */
export function formatCodeBlocks(
  lines: StyledLine[],
  maxLength: number,
  maxBlocks: number,
  escape = (text: string): string => text,
): string[] {
  const text = lines.map((line) => formatLine(line, false)).join('\n');
  if (!text.trim()) return [];
  // A backtick could end the block.
  const rows = text.replaceAll('`', "'").replace(/^\n+/, '').split('\n');
  const blocks: string[] = [];
  let block = '';
  for (const [index, row] of rows.entries()) {
    const next = `${escape(truncateText(row, MAX_LINE_LENGTH))}\n`;
    if (block.length + next.length > maxLength - TRUNCATION_NOTICE_LENGTH) {
      if (blocks.length + 1 === maxBlocks) {
        block += `… and ${rows.length - index} more lines; the command line shows all.\n`;
        break;
      }
      blocks.push(block);
      block = '';
    }
    block += next;
  }
  return [...blocks, block].map((content) => `\`\`\`\n${content}\`\`\``);
}
