import { diffArrays } from 'diff';
import type { Winner } from './documents.js';
import { listSides, mapSides, type MergeInputs } from './field-path.js';
import { isSameJson } from './deep-equal.js';

/** Replaces the base's lines from `start` up to, and not including, `end`. */
interface Hunk {
  side: Winner;
  start: number;
  end: number;
  lines: string[];
}

export type Hunks = Record<Winner, Hunk[]>;

export interface HunkOptions {
  /** The side whose lines come first where both insert at one position. */
  first: Winner;
  /** Whether a key that both sides add is one setting, wherever each adds it. */
  hasUniqueKeys: boolean;
  winner?: Winner;
}

/** The diff is quadratic in this. A text with more changed lines is merged as one value. */
const MAX_EDIT_LENGTH = 2000;
const ASSIGNMENT_KEY = /^\s*(?:export )?["']?[\w./-]+["']?(?=\s*=|\s*:(?:\s|$))/;
const DIRECTIVE_KEY = /^\s*[A-Za-z][\w.-]*(?=[ \t]+\S)/;

/** The key of `key: value`, `key=value` or `key value`, with its indentation. */
function getLineKey(line: string): string | undefined {
  return (ASSIGNMENT_KEY.exec(line) ?? DIRECTIVE_KEY.exec(line))?.[0];
}

/** Each side's changes to the base. Undefined if one exceeds MAX_EDIT_LENGTH. */
export function findHunks(sides: MergeInputs<string[]>): Hunks | undefined {
  const repeatedKeys = new Set(
    listSides(sides).flatMap((lines) =>
      [...Map.groupBy(lines, getLineKey)].flatMap(([key, group]) => (group.length > 1 ? [key] : [])),
    ),
  );
  // Lines are aligned by key where it is unique, so that changes to adjacent settings stay independent.
  const tokens = mapSides(sides, (lines) =>
    lines.map((line) => {
      const key = getLineKey(line);
      return key === undefined || repeatedKeys.has(key) ? line : `\n${key}`;
    }),
  );
  const [next, live] = (['next', 'live'] as const).map((side) => findSideHunks(side, sides, tokens));
  return next && live && { next, live };
}

function findSideHunks(
  side: Winner,
  sides: MergeInputs<string[]>,
  tokens: MergeInputs<string[]>,
): Hunk[] | undefined {
  const changes = diffArrays(tokens.base, tokens[side], { maxEditLength: MAX_EDIT_LENGTH });
  if (!changes) return undefined;
  const hunks: Hunk[] = [];
  let [baseIndex, sideIndex] = [0, 0];
  let open: Hunk | undefined;
  for (const { added, removed, count } of changes) {
    const lines = removed ? [] : sides[side].slice(sideIndex, sideIndex + count);
    if (added || removed) {
      if (!open) hunks.push((open = { side, start: baseIndex, end: baseIndex, lines: [] }));
      open.end += removed ? count : 0;
      open.lines.push(...lines);
    } else {
      open = undefined;
      for (const [offset, line] of lines.entries()) {
        const start = baseIndex + offset;
        if (line !== sides.base[start]) hunks.push({ side, start, end: start + 1, lines: [line] });
      }
    }
    baseIndex += added ? 0 : count;
    sideIndex += lines.length;
  }
  return hunks.flatMap((hunk) => splitAssignments(hunk, sides.base));
}

/** Unindented assignments are independent of each other, so each removal is a hunk of its own. */
function splitAssignments(hunk: Hunk, base: string[]): Hunk[] {
  const removed = base.slice(hunk.start, hunk.end);
  const isFlat = removed.every((line) => /^\S/.test(line) && ASSIGNMENT_KEY.test(line));
  const addedKeys = new Set(hunk.lines.map(getLineKey));
  if (!isFlat || removed.length === 0 || removed.some((line) => addedKeys.has(getLineKey(line))))
    return [hunk];
  return [
    ...removed.map((_line, offset) => ({
      ...hunk,
      start: hunk.start + offset,
      end: hunk.start + offset + 1,
      lines: [],
    })),
    { ...hunk, start: hunk.end },
  ];
}

/** Applies both sides' hunks to `base`. Undefined if they conflict and `options` has no winner. */
export function applyHunks(base: string[], hunks: Hunks, options: HunkOptions): string[] | undefined {
  const { first, winner } = options;
  const distinct = options.hasUniqueKeys ? removeDuplicateKeys(base, hunks, winner) : hunks;
  if (!distinct) return undefined;
  const preferred = winner ?? 'live';
  const selected = [...distinct[preferred]];
  for (const hunk of distinct[preferred === 'live' ? 'next' : 'live']) {
    const sameRange = distinct[preferred].find(({ start, end }) => start === hunk.start && end === hunk.end);
    const isInsertion = hunk.start === hunk.end;
    if (sameRange && isSameJson(sameRange.lines, hunk.lines)) continue;
    if (sameRange && isInsertion && containsLines(sameRange.lines, hunk.lines)) continue;
    if (sameRange && isInsertion && containsLines(hunk.lines, sameRange.lines))
      selected.splice(selected.indexOf(sameRange), 1);
    const overlaps = distinct[preferred].some(({ start, end }) => start < hunk.end && hunk.start < end);
    if (overlaps && !winner) return undefined;
    if (!overlaps) selected.push(hunk);
  }
  selected.sort(
    (a, b) => a.start - b.start || a.end - b.end || Number(b.side === first) - Number(a.side === first),
  );
  const pieces = selected.map(({ start, lines }, index) => [
    base.slice(selected[index - 1]?.end ?? 0, start),
    lines,
  ]);
  return [...pieces.flat(2), ...base.slice(selected.at(-1)?.end ?? 0)];
}

function containsLines(lines: string[], part: string[]): boolean {
  return part.length === 0 || `\n${lines.join('\n')}\n`.includes(`\n${part.join('\n')}\n`);
}

/** Keeps one of the lines with which both sides add a key. Undefined if they differ and there is no `winner`. */
function removeDuplicateKeys(base: string[], hunks: Hunks, winner?: Winner): Hunks | undefined {
  const getAddedLines = ({ start, end, lines }: Hunk): string[] => {
    const replacedKeys = new Set(base.slice(start, end).map(getLineKey));
    return lines.filter((line) => getLineKey(line) !== undefined && !replacedKeys.has(getLineKey(line)));
  };
  const preferred = winner ?? 'live';
  const other = preferred === 'live' ? 'next' : 'live';
  const existing = Map.groupBy(hunks[preferred].flatMap(getAddedLines), getLineKey);
  const findDuplicates = (hunk: Hunk): string[] =>
    getAddedLines(hunk).filter((line) => existing.has(getLineKey(line)));
  const isIdentical = (line: string): boolean => existing.get(getLineKey(line))?.includes(line) ?? false;
  if (!winner && !hunks[other].flatMap(findDuplicates).every(isIdentical)) return undefined;

  const deduplicated = hunks[other].map((hunk) => {
    const duplicates = findDuplicates(hunk);
    // A line that opens a block cannot be removed without its body.
    const isBlock = duplicates.length > 0 && hunk.lines.some((line) => /[{[]\s*$/.test(line));
    return isBlock ? undefined : { ...hunk, lines: hunk.lines.filter((line) => !duplicates.includes(line)) };
  });
  if (!deduplicated.every((hunk) => hunk !== undefined)) return undefined;
  return { ...hunks, [other]: deduplicated };
}
