import { isDeepStrictEqual } from 'node:util';
import { getValueAt } from '../object.js';
import { keyBy, type KeyedList, mergeKeyed } from './keyed-lists.js';
import { listSides, mapSides, type ConflictHandler, type MergeInputs } from './field-path.js';
import { mergeSetting, mergeText } from './string-values.js';

/** A flag with its value, or a positional argument. */
export interface CommandLineArgument {
  tokens: string[];
  /** Includes the dashes. Absent for a positional argument. */
  flag?: string;
  value?: string;
}

/** Separates `command` from `args`. They are merged as one list, since releases move flags between them. */
const ARGS_SEPARATOR: CommandLineArgument = { tokens: [] };
const FLAG = /^(--?[A-Za-z][\w.-]*)(?:=(.*))?$/s;

export const COMMAND_LINE = ['command', 'args'];

export function hasCommandLine(containers: unknown[]): boolean {
  const lists = containers.flatMap((container) =>
    COMMAND_LINE.map((field) => getValueAt(container, field) ?? []),
  );
  return (
    lists.every((list) => Array.isArray(list) && list.every((token) => typeof token === 'string')) &&
    lists.flat().length > 0
  );
}

function parseCommandLine(
  container: unknown,
  isPositional: (token: string) => boolean,
): CommandLineArgument[] {
  const [command = [], args = []] = COMMAND_LINE.map((field) => {
    const parsed: CommandLineArgument[] = [];
    for (const token of (getValueAt(container, field) ?? []) as string[]) {
      const [, flag, value] = FLAG.exec(token) ?? [];
      const last = parsed.at(-1);
      if (flag) parsed.push({ tokens: [token], flag, value });
      else if (last?.flag && last.value === undefined && token !== '--' && !isPositional(token)) {
        last.tokens.push(token);
        last.value = token;
      } else parsed.push({ tokens: [token] });
    }
    return parsed;
  });
  return [...command, ARGS_SEPARATOR, ...args];
}

function getPositionals(line: CommandLineArgument[]): string[] {
  return line.flatMap(({ flag, tokens }) => (flag ? [] : tokens));
}

/** Assigns consistent keys to the arguments of several versions of one command line. */
export function keyCommandLines(containers: unknown[]): KeyedList<CommandLineArgument>[] {
  // In `--debug serve`, `serve` is not the flag's value if another version has it as a positional argument.
  const positionals = containers.map(
    (container) => new Set(getPositionals(parseCommandLine(container, () => false))),
  );
  const lines = containers.map((container, index) =>
    parseCommandLine(
      container,
      (token) => !positionals[index]?.has(token) && positionals.some((set) => set.has(token)),
    ),
  );
  const repeated = new Set(
    lines.flatMap((line) => {
      const seen = new Set<string>();
      return line.flatMap(({ flag }) => (flag && seen.size === seen.add(flag).size ? [flag] : []));
    }),
  );
  const byPosition = new Set(lines.map((line) => getPositionals(line).length)).size === 1;
  return lines.map((line) => {
    let position = 0;
    return keyBy(line, (argument) => {
      const { flag, value, tokens } = argument;
      if (argument === ARGS_SEPARATOR) return '';
      if (flag) return repeated.has(flag) ? `${flag}=${value ?? ''}` : flag;
      return byPosition ? String(position++) : `'${tokens[0]}'`;
    });
  });
}

export function getFlagPath(path: string, key?: string): string {
  return `${path && `${path}.`}flags${key === undefined ? '' : `[${key}]`}`;
}

export function formatArgument(argument: CommandLineArgument | undefined): string | undefined {
  return argument?.tokens.join(' ');
}

const stripDashes = (flag: string): string => flag.replace(/^-+/, '');

/** Merges `command` and `args` flag by flag. The flags in `keep` keep their live values. */
export function mergeCommandLine(
  containers: MergeInputs,
  path: string,
  {
    keep,
    resolveConflict,
    confirm,
  }: { keep: string[]; resolveConflict: ConflictHandler; confirm?: ConflictHandler },
): { command?: string[]; args?: string[] } {
  const [base, next, live] = keyCommandLines(listSides(containers)) as [
    KeyedList<CommandLineArgument>,
    ...KeyedList<CommandLineArgument>[],
  ];
  const keyed = { base, next, live } as MergeInputs<KeyedList<CommandLineArgument>>;
  const lines = mapSides(keyed, (line) => [...line.values()]);
  const flags = mapSides(lines, (line) => new Set(line.map(({ flag }) => flag)));
  const kept = new Set(keep.map(stripDashes));

  const positionals = mapSides(lines, getPositionals);
  const isDifferent = (a: string[], b: string[]): boolean => !isDeepStrictEqual(a, b);
  const isChangedByBoth =
    isDifferent(positionals.base, positionals.next) &&
    isDifferent(positionals.base, positionals.live) &&
    isDifferent(positionals.next, positionals.live);
  const unpaired = new Set(listSides(positionals).map(({ length }) => length)).size > 1;
  const positionalWinner =
    isChangedByBoth &&
    unpaired &&
    (resolveConflict(getFlagPath(path), positionals) === positionals.live ? 'live' : 'next');

  // An extra value of a repeatable flag that the release dropped also counts as a local change.
  const keepsLiveByFlag = new Map<string, boolean>();
  for (const [key, { flag }] of keyed.live) {
    if (!flag || !flags.base.has(flag) || flags.next.has(flag) || keyed.base.has(key)) continue;
    if (keepsLiveByFlag.has(flag) || kept.has(stripDashes(flag))) continue;
    const sides = { base: flag, next: undefined, live: flag };
    keepsLiveByFlag.set(flag, resolveConflict(getFlagPath(path, flag), sides) !== undefined);
  }

  const mergeItem = (sides: MergeInputs<OptionalArgument>, key: string): OptionalArgument => {
    const { flag } = sides.live ?? sides.next ?? {};
    if (flag && kept.has(stripDashes(flag))) return sides.live;
    if (!flag && positionalWinner) return sides[positionalWinner];
    if (flag && keepsLiveByFlag.has(flag)) return keepsLiveByFlag.get(flag) ? sides.live : undefined;
    return mergeArgument(sides, getFlagPath(path, key), resolveConflict);
  };
  const merged = mergeKeyed(keyed, (sides, key) => {
    const argument = mergeItem(sides, key);
    if (!confirm || formatArgument(argument) === formatArgument(sides.live)) return argument;
    return resolveArgument({ ...sides, next: argument }, getFlagPath(path, key), confirm);
  });

  const separatorIndex = merged.indexOf(ARGS_SEPARATOR);
  const [command, args] = [merged.slice(0, separatorIndex), merged.slice(separatorIndex)].map(
    (fieldArguments) => {
      const tokens = fieldArguments.flatMap((argument) => argument.tokens);
      return tokens.length > 0 ? tokens : undefined;
    },
  );
  return { command, args };
}

type OptionalArgument = CommandLineArgument | undefined;

function mergeArgument(
  sides: MergeInputs<OptionalArgument>,
  path: string,
  resolveConflict: ConflictHandler,
): OptionalArgument {
  const { base, next, live } = sides;
  if (formatArgument(base) === formatArgument(next)) return live;
  if (formatArgument(live) === formatArgument(base)) return next;
  // `--v 4` is `--v=4`, and `--leader-elect` is `--leader-elect=true`.
  const values = mapSides(
    sides,
    (side) => side && (side.flag ? (side.value ?? 'true') : formatArgument(side)),
  );
  if (values.base === values.next || values.live === values.next) return live;
  if (values.live === values.base) return next;
  if (base && next && live && !next.flag)
    return { tokens: [mergeText(values as MergeInputs<string>, path, resolveConflict)] };
  if (!next?.flag || !live) return resolveArgument(sides, path, resolveConflict);

  const value = mergeSetting(values, next.flag, path, resolveConflict) ?? '';
  if (value === values.live) return live;
  if (value === values.next) return next;
  return { ...next, tokens: next.tokens.length > 1 ? [next.flag, value] : [`${next.flag}=${value}`] };
}

function resolveArgument(
  sides: MergeInputs<OptionalArgument>,
  path: string,
  resolveConflict: ConflictHandler,
): OptionalArgument {
  const texts = mapSides(sides, formatArgument);
  return resolveConflict(path, texts) === texts.live ? sides.live : sides.next;
}
