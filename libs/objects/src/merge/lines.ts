import { isValidMerge, parseStructuredText, type Winner } from './documents.js';
import { applyHunks, findHunks, type HunkOptions } from './hunks.js';
import { listSides, mapSides, type MergeInputs } from './field-path.js';

const STRUCTURED_VARIANTS: HunkOptions[] = [
  { first: 'live', hasUniqueKeys: false },
  { first: 'next', hasUniqueKeys: false },
  { first: 'live', hasUniqueKeys: true },
  { first: 'next', hasUniqueKeys: true },
];

/**
 * Three-way merge of a text by lines. Undefined if the sides conflict and there is no `winner`, or if the sides are
 * YAML or JSON and no arrangement of their lines is the merge of their data.
 */
export function mergeLines(sides: MergeInputs<string>, winner?: Winner): string | undefined {
  const documents = mapSides(sides, parseStructuredText);
  const isStructured = listSides(documents).every(Boolean);
  const isJson = isStructured && listSides(sides).every(isJsonText);
  const lines = mapSides(sides, (text) => splitLines(isJson ? text.replace(/,[ \t]*$/gm, '') : text));
  // Two unrelated files cannot be concatenated.
  const hunks = isStructured || lines.base.length > 0 ? findHunks(lines) : undefined;
  if (!hunks) return undefined;

  const newlines = mapSides(sides, (text) => (text.endsWith('\n') ? '\n' : ''));
  const newline = newlines.live === newlines.base ? newlines.next : newlines.live;
  const buildText = (options: HunkOptions): string | undefined => {
    const merged = applyHunks(lines.base, hunks, options);
    return merged && (isJson ? addCommas(merged) : merged).join('\n') + newline;
  };
  if (!isStructured) return buildText({ first: 'live', hasUniqueKeys: true, winner });

  // Lines may conflict where the data does not, as when a release only adds quotes. Either side may then be right.
  for (const lineWinner of winner ? [winner] : ([undefined, 'live', 'next'] as const)) {
    for (const variant of STRUCTURED_VARIANTS) {
      const text = buildText({ ...variant, winner: lineWinner });
      const result = text === undefined ? undefined : parseStructuredText(text);
      const isOverruled = !winner && lineWinner !== undefined;
      if (result && isValidMerge(documents, result, { winner, allowsBlockScalars: !isOverruled }))
        return text;
    }
  }
  return undefined;
}

function splitLines(text: string): string[] {
  return text === '' ? [] : text.replace(/\n$/, '').split('\n');
}

function isJsonText(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** JSON lines are merged without their trailing commas, which depend on the line that follows. */
function addCommas(lines: string[]): string[] {
  let following = '}';
  return lines
    .toReversed()
    .map((line) => {
      if (line.trim() === '') return line;
      const needsComma = !/[{[:]\s*$/.test(line) && !/^\s*[}\],]/.test(following);
      following = line;
      return needsComma ? `${line},` : line;
    })
    .reverse();
}
