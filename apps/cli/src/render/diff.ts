import type { FieldDiff, ObjectDiff, Plan } from '#model';
import { extractSharedChanges, type SharedChanges } from '#model/core';
import {
  formatCount,
  indentText,
  formatNames,
  renderSection,
  withStyle,
  type StyledLine,
  type TextStyle,
} from '#presentation';
import { groupDiffs } from '#presentation/view-models';

const ACTIONS: Record<ObjectDiff['action'], [mark: string, meaning: string, tone?: TextStyle]> = {
  create: ['+', 'created', 'green'],
  update: ['~', 'changed', 'yellow'],
  replace: ['±', 'replaced', 'yellow'],
  remove: ['-', 'removed once the hop is healthy', 'red'],
  leave: ['=', 'dropped by the release, and left in place'],
  unchanged: ['=', 'not written'],
};

export function renderDiffs(plan: Plan, wide: boolean): StyledLine[] {
  return groupDiffs(plan).flatMap((diff) => {
    const title = `${diff.hop} on ${formatNames(diff.clusters, wide)}`;
    const { shared, objects } = extractSharedChanges(diff.objects);
    const body = [
      ...shared.flatMap((group) => renderSharedChanges(group, wide)),
      ...objects.flatMap((object) => renderObjectDiff(object, wide)),
    ];
    return renderSection(withStyle('bold', title), body.length > 0 ? body : ['  No object changes.']);
  });
}

function renderSharedChanges({ objects, changes }: SharedChanges, wide: boolean): StyledLine[] {
  return [
    withStyle(
      'yellow',
      `  ~ Each of ${formatCount(objects.length, 'object')}: ${formatNames(objects, wide)}`,
    ),
    ...changes.map((change) => indentText(formatFieldChange(change, wide), 6)),
  ];
}

function renderObjectDiff({ object, action, changes, kept }: ObjectDiff, wide: boolean): StyledLine[] {
  const [symbol, label, style] = ACTIONS[action];
  return [
    withStyle(style, `  ${symbol} ${object} (${label})`),
    ...changes.map((change) => indentText(formatFieldChange(change, wide), 6)),
    ...kept.map((change) => withStyle('dim', indentText(formatKeptField(change, wide), 6))),
  ];
}

function formatFieldChange({ path, from, to }: FieldDiff, wide: boolean): string {
  if (from === undefined) return `+ ${path}${to === undefined ? '' : `: ${truncateValue(to, wide)}`}`;
  if (to === undefined) return `- ${path}: ${truncateValue(from, wide)}`;
  const start = wide ? 0 : getDisplayOffset(from, to);
  return `~ ${path}: ${truncateValue(from, wide, start)} → ${truncateValue(to, wide, start)}`;
}

function formatKeptField({ path, from, to }: FieldDiff, wide: boolean): string {
  const release = from === undefined ? 'not in the release' : `the release has ${truncateValue(from, wide)}`;
  return `kept ${path}: ${to === undefined ? 'absent' : truncateValue(to, wide)} (${release})`;
}

const VALUE_WIDTH = 120;

/** Returns the offset from which to show `from` and `to`, so that their first difference is visible. */
function getDisplayOffset(from: string, to: string): number {
  let index = 0;
  while (index < from.length && from[index] === to[index]) index++;
  return index < VALUE_WIDTH - 20 ? 0 : index - 20;
}

function truncateValue(text: string, wide: boolean, start = 0): string {
  if (wide) return text;
  const visibleText = text.slice(start, start + VALUE_WIDTH).replaceAll('\n', '\\n');
  return `${start > 0 ? '…' : ''}${visibleText}${text.length > start + VALUE_WIDTH ? '…' : ''}`;
}
