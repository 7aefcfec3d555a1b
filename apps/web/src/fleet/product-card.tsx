import type { ReactNode } from 'react';
import type { FleetRow } from '#model';
import { groupBy } from '#model/core';
import { formatCount, compareNatural, formatNumber } from '../format.js';
import { buildHref } from '../router.js';
import { useSession } from '../session/session.js';
import { TruncatedList } from '../ui/lists.js';
import { StackedBar } from '../ui/indicators.js';
import { describeVersionLag } from './attention-filters.js';

/** Shows the distribution of a product's versions over the selected clusters. */
export function ProductCard(props: { product: string; rows: FleetRow[]; selector: string }): ReactNode {
  const { product, rows, selector } = props;
  const { hasPermission } = useSession();
  const running = rows.flatMap((row) =>
    row.products.filter((item) => item.product === product && item.version),
  );
  const versions = groupBy(running, ({ version }) => version ?? '')
    .map((group) => ({
      version: group[0].version ?? '',
      amount: group.length,
      tone: describeVersionLag(group[0]).tone,
    }))
    .sort((a, b) => compareNatural(b.version, a.version));
  const outdatedCount = running.filter(({ outdated }) => outdated).length;
  const summary =
    outdatedCount > 0
      ? `${formatNumber(outdatedCount)} of ${formatCount(running.length, 'cluster')} behind`
      : 'Up to date';
  return (
    <section className="card stack tight">
      <div className="spread">
        <h2>{product}</h2>
        {outdatedCount > 0 && hasPermission('plan') && (
          <a
            className="small"
            aria-label={`Upgrade ${product}`}
            href={buildHref('/new', { product, selector })}
          >
            Upgrade
          </a>
        )}
      </div>
      <p className="quiet small">{running.length > 0 ? summary : 'Not seen on any of these clusters'}</p>
      <StackedBar parts={versions} />
      <div className="legend">
        <TruncatedList items={versions} initialCount={5}>
          {({ version, amount, tone }) => (
            <span key={version} className={tone}>
              <code>{version}</code> {formatNumber(amount)}
            </span>
          )}
        </TruncatedList>
      </div>
    </section>
  );
}
