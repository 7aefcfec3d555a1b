import { toSingleLine, stripUnprintable } from './lines.js';

/** Collapses `text` to one line, and escapes markup, HTML and table delimiters. */
export function escapeMarkdown(text: string): string {
  return toSingleLine(text).replaceAll(/[\\`*_[\]<>|~&$@#]|:(?=\/\/)/g, '\\$&');
}

/** Returns two blocks, a heading and a table, or none if `rows` is empty. */
export function renderMarkdownTable(title: string, header: string[], rows: string[][]): string[] {
  if (rows.length === 0) return [];
  const lines = [header, header.map(() => '---'), ...rows].map(
    (row) => `| ${row.map(escapeMarkdown).join(' | ')} |`,
  );
  return [`## ${title}`, lines.join('\n')];
}

/** Uses an indented code block, because `text` could close a fenced one. */
export function renderCodeBlock(text: string): string {
  return stripUnprintable(text).trimEnd().replaceAll(/^/gm, '    ');
}
