import { stripVTControlCharacters, styleText } from 'node:util';
import { formatList } from '#model/core';

// Control characters other than tab and newline, and those that reorder a line.
const UNPRINTABLE = /[^\P{Cc}\t\n]|[\u202a-\u202e\u2066-\u2069]/gu;

/** Removes terminal escapes and control characters from untrusted text. */
export function stripUnprintable(text: string): string {
  return stripVTControlCharacters(text).replaceAll(/\r\n?/g, '\n').replaceAll(UNPRINTABLE, '');
}

/** Lossless: JSON and YAML both decode these escapes to the original characters. */
export function escapeUnprintable(json: string): string {
  return json.replaceAll(
    UNPRINTABLE,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

export function toSingleLine(text: string): string {
  return stripUnprintable(text).trim().split(/\s+/).join(' ');
}

export interface RenderOptions {
  /** Disables truncation. */
  wide: boolean;
  now: number;
}

export type TextStyle = 'bold' | 'dim' | 'green' | 'yellow' | 'red';

/** The output of renderers. Color is added on output, after control characters are removed. */
export type StyledLine = string | { text: string; tone: TextStyle };

export function withStyle(style: TextStyle | undefined, text: string): StyledLine {
  return style ? { text, tone: style } : text;
}

function getLineText(line: StyledLine): string {
  return typeof line === 'string' ? line : line.text;
}

export function formatLine(line: StyledLine, color: boolean): string {
  const text = stripUnprintable(getLineText(line));
  return color && typeof line !== 'string' ? styleText(line.tone, text, { validateStream: false }) : text;
}

export function truncateText(text: string, width: number): string {
  return text.length <= width ? text : `${text.slice(0, width - 1)}…`;
}

export function truncateLine(line: StyledLine, width: number): StyledLine {
  return withStyle(typeof line === 'string' ? undefined : line.tone, truncateText(getLineText(line), width));
}

export function indentText(text: string, columns: number): string {
  const margin = ' '.repeat(columns);
  return margin + stripUnprintable(text).trimEnd().replaceAll('\n', `\n${margin}`);
}

export function formatCount(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

export function renderTable(rows: string[][]): string[] {
  const cells = rows.map((row) => row.map(toSingleLine));
  const widths: number[] = [];
  for (const row of cells) {
    for (const [column, cell] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, cell.length);
  }
  return cells.map((row) =>
    row
      .map((cell, column) => (column === row.length - 1 ? cell : cell.padEnd((widths[column] ?? 0) + 3)))
      .join('')
      .trimEnd(),
  );
}

const MAX_NAMES = 4;

export function formatNames(names: Iterable<string>, wide: boolean): string {
  const uniqueNames = [...new Set(names)];
  return wide || uniqueNames.length <= MAX_NAMES
    ? uniqueNames.join(', ')
    : formatList(uniqueNames, MAX_NAMES - 1);
}

const MAX_ENTRIES = 12;

/** Returns the first entries and a line that counts the omitted ones. With `wide`, returns all. */
export function truncateEntries(entries: StyledLine[][], wide: boolean): StyledLine[] {
  if (wide || entries.length <= MAX_ENTRIES + 1) return entries.flat();
  const rest = withStyle('dim', `  … and ${entries.length - MAX_ENTRIES} more; -o wide shows all`);
  return [...entries.slice(0, MAX_ENTRIES).flat(), rest];
}

export function renderSection(title: StyledLine, body: StyledLine[]): StyledLine[] {
  return body.length > 0 ? ['', title, ...body] : [];
}
