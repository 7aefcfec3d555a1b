import type { ClusterResult } from '#model';
import { renderClusterMessages, type StyledLine } from '#presentation';

export type ClusterRow<Item> = Item & { cluster: string };

/** Splits per-cluster results into one list of items and one list of errors. */
export function flattenClusterResults<Item>(results: ClusterResult<Item>[]): {
  items: ClusterRow<Item>[];
  faults: { cluster: string; reason: string }[];
} {
  return {
    items: results.flatMap(({ cluster, items }) => items.map((item) => ({ cluster, ...item }))),
    faults: results.flatMap(({ cluster, fault }) => (fault ? [{ cluster, reason: fault }] : [])),
  };
}

export function renderClusterErrors(
  title: string,
  faults: { cluster: string; reason: string }[],
  wide: boolean,
): StyledLine[] {
  return renderClusterMessages(
    title,
    faults.map(({ cluster, reason }) => [cluster, reason]),
    wide,
  );
}
