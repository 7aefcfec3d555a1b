import { useMutation, useQuery } from '@tanstack/react-query';
import { useMemo, type ReactNode } from 'react';
import type { FleetRow } from '#model';
import { formatCount, formatNumber } from '../format.js';
import { updateParams, buildHref, useRoute } from '../router.js';
import { useSession } from '../session/session.js';
import { TextField } from '../ui/fields.js';
import { QueryFallback, EmptyState, ErrorNotice, Notice, PageHeader } from '../ui/indicators.js';
import { tryParseSelector } from '../ui/selector.js';
import { ATTENTION_FILTERS, sortByUrgency } from './attention-filters.js';
import { ProductCard } from './product-card.js';
import { FleetTable } from './table.js';
import { useFleet } from './use-fleet.js';

export function FleetPage(): ReactNode {
  const { hub, hasPermission } = useSession();
  const selector = useRoute().params.get('selector') ?? '';
  const fleet = useFleet();
  const products = useQuery({
    queryKey: ['products'],
    queryFn: () => hub.list('Product'),
    select: (all) => all.map(({ metadata }) => metadata.name),
    refetchInterval: 30_000,
  });
  const refresh = useMutation({
    mutationFn: () => hub.listVersions({ refresh: true, labelSelector: selector || undefined }),
    onSettled: () => fleet.refetch(),
  });

  const [rows, names] = [fleet.data, products.data];
  const lead =
    rows && names && `${formatCount(rows.length, 'cluster')}, ${formatCount(names.length, 'product')}`;
  return (
    <>
      <PageHeader title="Fleet" subtitle={lead}>
        {Boolean(rows?.length && names?.length) && (
          <>
            <button disabled={refresh.isPending} onClick={() => refresh.mutate()}>
              {refresh.isPending ? 'Reading clusters…' : 'Read clusters now'}
            </button>
            {hasPermission('plan') && (
              <a className="button primary" href={buildHref('/new', { selector })}>
                New rollout
              </a>
            )}
          </>
        )}
      </PageHeader>
      <ErrorNotice error={refresh.error ?? (rows ? fleet.error : null)} />
      {rows && names ? (
        <Fleet rows={rows} products={names} />
      ) : (
        <QueryFallback query={rows ? products : fleet} />
      )}
    </>
  );
}

function Fleet({ rows, products }: { rows: FleetRow[]; products: string[] }): ReactNode {
  const { params } = useRoute();
  const [selector = '', name = '', only] = ['selector', 'name', 'only'].map((key) => params.get(key) ?? '');
  const { matchesSelector, errorMessage } = useMemo(() => tryParseSelector(selector), [selector]);
  const sorted = useMemo(() => sortByUrgency(rows), [rows]);
  const selected = useMemo(() => {
    const searchText = name.trim().toLowerCase();
    return sorted.filter((row) => row.name.includes(searchText) && matchesSelector(row.labels));
  }, [sorted, name, matchesSelector]);
  const attentionFilter = ATTENTION_FILTERS.find(({ id }) => id === only);
  const visibleRows = attentionFilter ? selected.filter(attentionFilter.matches) : selected;

  if (rows.length === 0) {
    return (
      <EmptyState
        title="No clusters yet"
        command="fleetstep cluster add eu-1 --kubeconfig eu-1.yaml --label env=prod"
      >
        Register one with its kubeconfig. Nothing is installed on it.
      </EmptyState>
    );
  }
  return (
    <>
      {products.length === 0 && (
        <EmptyState title="No products yet" command="fleetstep apply -f product.yaml">
          A Product says where a piece of software’s releases are. Its version on each cluster then shows
          here.
        </EmptyState>
      )}
      <div className="products">
        {products.map((product) => (
          <ProductCard key={product} product={product} rows={selected} selector={selector} />
        ))}
      </div>
      <div className="filters" role="search">
        <TextField
          label="Selector"
          placeholder="env=prod, region in (eu,us)"
          aria-invalid={errorMessage !== undefined}
          value={selector}
          onChange={(value) => updateParams({ selector: value, page: undefined })}
        />
        <TextField
          label="Name"
          type="search"
          placeholder="Any part of it"
          value={name}
          onChange={(value) => updateParams({ name: value, page: undefined })}
        />
        <div className="row">
          {ATTENTION_FILTERS.map(({ id, label, tone, matches }) => {
            const matchCount = selected.filter(matches).length;
            return (
              <button
                key={id}
                className={`chip ${matchCount > 0 ? tone : 'idle'}`}
                aria-pressed={only === id}
                onClick={() => updateParams({ only: only === id ? undefined : id, page: undefined })}
              >
                {label} <b>{formatNumber(matchCount)}</b>
              </button>
            );
          })}
        </div>
      </div>
      {errorMessage && <Notice tone="warn">{errorMessage}</Notice>}
      {visibleRows.length > 0 && <FleetTable rows={visibleRows} products={products} />}
      {visibleRows.length === 0 && !errorMessage && (
        <EmptyState title="No cluster matches">
          <a href={buildHref('/')}>Clear the filters</a>
        </EmptyState>
      )}
    </>
  );
}
