import type { ReactNode } from 'react';
import { formatCount, formatNumber } from '../format.js';
import { tryParseSelector } from '../ui/selector.js';
import { useFleet } from './use-fleet.js';

/** Shows how many clusters match `selector` while the user types. */
export function SelectorMatchCount({ selector }: { selector: string }): ReactNode {
  const rows = useFleet().data;
  const { matchesSelector, errorMessage } = tryParseSelector(selector);
  const matchCount = rows?.filter(({ labels }) => matchesSelector(labels)).length ?? 0;
  return (
    <p className={`small ${errorMessage ? 'toned warn' : 'quiet'}`}>
      {errorMessage ??
        (rows
          ? `${formatNumber(matchCount)} of ${formatCount(rows.length, 'cluster')} selected.`
          : 'Counting…')}
    </p>
  );
}
