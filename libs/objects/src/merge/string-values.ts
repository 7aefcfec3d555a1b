import { formatImage, normalizeRepository, parseImage } from '../image.js';
import { applyRelocations } from './image-references.js';
import { keyBy, type KeyedList, mergeKeyed } from './keyed-lists.js';
import { mergeLines } from './lines.js';
import { listSides, mapSides, type ConflictHandler, type MergeInputs } from './field-path.js';

type Text = string | undefined;

function mergeAtomic<T>(sides: MergeInputs<T>, path: string, resolveConflict: ConflictHandler): T {
  const { base, next, live } = sides;
  if (base === next || live === next) return live;
  return live === base ? next : resolveConflict(path, sides);
}

/** Merges the value of a flag or env variable. `name` determines whether it is treated as an image. */
export function mergeSetting(
  sides: MergeInputs<Text>,
  name: string,
  path: string,
  resolveConflict: ConflictHandler,
): Text {
  const { base, next, live } = sides;
  if (next === undefined || live === undefined || base === next || live === base) {
    return mergeAtomic(sides, path, resolveConflict);
  }
  if (listSides(sides).every((side) => side === undefined || PAIRS.test(side))) {
    const relocated = base === undefined ? sides : applyRelocations({ base, next, live });
    const pairs = mergeKeyed(mapSides<Text, KeyedList<string>>(relocated, parsePairs), (pair, key) =>
      mergeAtomic(pair, `${path}[${key}]`, resolveConflict),
    );
    return pairs.join(',');
  }
  if (base === undefined) return mergeAtomic(sides, path, resolveConflict);
  const isImage = /image$/i.test(name) && !/[\s,]/.test(base + next + live);
  return (isImage ? mergeImage : mergeText)({ base, next, live }, path, resolveConflict);
}

/** Merges a text that both sides changed. Image references follow the local repositories, and lines are merged. */
export function mergeText(
  texts: MergeInputs<string>,
  path: string,
  resolveConflict: ConflictHandler,
): string {
  const sides = applyRelocations(texts);
  const isMultiline = listSides(sides).some((text) => text.includes('\n'));
  const { base, next, live } = sides;
  if (base === next || live === next) return live;
  if (live === base) return next;
  const merged = isMultiline ? mergeLines(sides) : undefined;
  if (merged !== undefined) return merged;
  // A conflict reports `texts`, since a relocated repository is a live value.
  const winner = resolveConflict(path, texts) === live ? 'live' : 'next';
  return (isMultiline ? mergeLines(sides, winner) : undefined) ?? sides[winner];
}

const PAIRS = /^ ?[\w./-]+=[^,\s]*(?:, ?[\w./-]+=[^,\s]*)*$/;

function parsePairs(text: Text): KeyedList<string> {
  return keyBy(text?.split(',') ?? [], (pair) => pair.slice(0, pair.indexOf('=')).trim());
}

/** A local repository always wins. A digest is replaced together with its tag. */
export function mergeImage(
  sides: MergeInputs<string>,
  path: string,
  resolveConflict: ConflictHandler,
): string {
  const { base, next, live } = mapSides(sides, parseImage);
  const relocated = normalizeRepository(live.repository) !== normalizeRepository(base.repository);
  const repository = relocated || base.repository === next.repository ? live.repository : next.repository;

  if (base.tag === next.tag && base.digest === next.digest) {
    const moved = repository !== live.repository && live.tag === base.tag;
    return formatImage({ ...live, repository, digest: moved ? next.digest : live.digest });
  }
  if (live.tag === next.tag && base.tag !== next.tag) return formatImage({ ...live, repository });
  const pinnedByDigest = live.tag === undefined && live.digest !== undefined;
  if (live.tag === base.tag || pinnedByDigest) return formatImage({ ...next, repository });
  if (base.tag === next.tag) return formatImage({ ...live, repository });
  return resolveConflict(path, { ...sides, next: formatImage({ ...next, repository }) });
}
