import { useState, type ReactNode } from 'react';
import { formatNumber } from '../format.js';

interface PaginationOptions {
  /** 1-based. */
  page: number;
  size: number;
  onPageChange(page: number): void;
}

/** Returns one page of `items` and its pagination controls. */
export function paginateItems<Item>(
  items: Item[],
  { page, size, onPageChange }: PaginationOptions,
): [Item[], ReactNode] {
  const pageCount = Math.max(1, Math.ceil(items.length / size));
  const currentPage = Math.min(Math.max(1, Math.floor(page) || 1), pageCount);
  const start = (currentPage - 1) * size;
  const pager = pageCount > 1 && (
    <div className="pager spread">
      <span className="quiet small">
        {formatNumber(start + 1)}–{formatNumber(Math.min(start + size, items.length))} of{' '}
        {formatNumber(items.length)}
      </span>
      <div className="row">
        <button disabled={currentPage === 1} onClick={() => onPageChange(currentPage - 1)}>
          Previous
        </button>
        <button disabled={currentPage === pageCount} onClick={() => onPageChange(currentPage + 1)}>
          Next
        </button>
      </div>
    </div>
  );
  return [items.slice(start, start + size), pager];
}

/** Renders the first `initialCount` items, and more on click. */
export function TruncatedList<Item>(props: {
  items: Item[];
  initialCount: number;
  children(item: Item, index: number): ReactNode;
}): ReactNode {
  const [limit, setLimit] = useState(props.initialCount);
  const hiddenCount = props.items.length - limit;
  return (
    <>
      {props.items.slice(0, limit).map(props.children)}
      {hiddenCount > 0 && (
        <button type="button" className="link" onClick={() => setLimit(limit * 5)}>
          and {formatNumber(hiddenCount)} more
        </button>
      )}
    </>
  );
}

export function NameTags({ names }: { names: string[] }): ReactNode {
  return (
    <div className="tags">
      <TruncatedList items={names} initialCount={6}>
        {(name) => (
          <span key={name} className="tag">
            {name}
          </span>
        )}
      </TruncatedList>
    </div>
  );
}

/** Renders `children` only while it is open. */
export function Collapsible(props: { summary: ReactNode; open?: boolean; children: ReactNode }): ReactNode {
  const [open, setOpen] = useState(props.open ?? false);
  return (
    <details open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>{props.summary}</summary>
      {open && <div className="stack">{props.children}</div>}
    </details>
  );
}
