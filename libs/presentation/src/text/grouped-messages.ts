import type { Plan } from '#model';
import { groupBy } from '#model/core';
import { mergeAcrossClusters } from '../view-models/index.js';
import {
  truncateEntries,
  indentText,
  formatNames,
  renderSection,
  withStyle,
  type StyledLine,
} from './lines.js';

export type ClusterMessage = [cluster: string, text: string];

/** Renders each distinct text once, with the clusters that it applies to. */
export function renderClusterMessages(
  title: StyledLine,
  clusterMessages: ClusterMessage[],
  wide: boolean,
): StyledLine[] {
  return renderSection(title, truncateEntries(renderMessageEntries(clusterMessages, wide), wide));
}

/** Texts that apply to the same clusters share a heading. */
function renderMessageEntries(clusterMessages: ClusterMessage[], wide: boolean): StyledLine[][] {
  const texts = mergeAcrossClusters(
    clusterMessages.map(([cluster, text]) => ({ cluster, text })),
    ({ text }) => text,
  );
  return groupBy(texts, ({ clusters }) => clusters.join()).flatMap((group) => {
    const names = formatNames(group[0].clusters, wide);
    const fitsOneLine =
      group.length === 1 && names.length + group[0].text.length < 90 && !group[0].text.includes('\n');
    if (fitsOneLine) return [[`  ${names}: ${group[0].text}`]];
    return group.map(({ text }, index) => [...(index === 0 ? [`  ${names}:`] : []), indentText(text, 4)]);
  });
}

export function renderRefusals(blocked: Plan['blocked'], title: string, wide: boolean): StyledLine[] {
  return renderCodedMessages(blocked, withStyle('red', title), wide);
}

/** Truncates the messages of each code separately, so that a frequent code cannot hide another. */
export function renderCodedMessages(
  messages: Plan['warnings'],
  title: StyledLine,
  wide: boolean,
): StyledLine[] {
  const body = groupBy(messages, ({ code }) => code).flatMap((group) => {
    const clusterMessages = group.map(({ cluster, code, message }): ClusterMessage => [
      cluster === '*' ? 'every cluster' : cluster,
      `[${code}] ${message}`,
    ]);
    return truncateEntries(renderMessageEntries(clusterMessages, wide), wide);
  });
  return renderSection(title, body);
}
