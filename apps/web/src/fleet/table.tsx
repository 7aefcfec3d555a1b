import type { ReactNode } from 'react';
import type { FleetRow, ProductSummary } from '#model';
import { formatDateTime } from '../format.js';
import { updateParams, useRoute } from '../router.js';
import { Dialog } from '../ui/dialog.js';
import { paginateItems } from '../ui/lists.js';
import { Badge, RelativeTime, type StatusVariant } from '../ui/indicators.js';
import { isCredentialExpiring, describeVersionLag } from './attention-filters.js';

const HEALTH: Record<ProductSummary['health'], [string, StatusVariant]> = {
  healthy: ['Healthy', 'good'],
  progressing: ['Progressing', 'busy'],
  degraded: ['Degraded', 'bad'],
  unreachable: ['Unreachable', 'bad'],
  absent: ['Not installed', 'idle'],
};

export function FleetTable({ rows, products }: { rows: FleetRow[]; products: string[] }): ReactNode {
  const { params } = useRoute();
  const [visibleRows, pager] = paginateItems(rows, {
    page: Number(params.get('page')),
    size: 50,
    onPageChange: (page) => updateParams({ page: String(page) }),
  });
  const opened = rows.find(({ name }) => name === params.get('cluster'));
  return (
    <div className="card flush">
      <div className="scrolls">
        <table className="cards">
          <thead>
            <tr>
              <th scope="col">Cluster</th>
              {products.map((product) => (
                <th key={product} scope="col">
                  {product}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {visibleRows.map((row) => (
              <tr key={row.name}>
                <th scope="row">
                  <div className="row">
                    <button className="link name" onClick={() => updateParams({ cluster: row.name })}>
                      {row.name}
                    </button>
                    {row.unmanaged && <Badge tone="idle">Unmanaged</Badge>}
                    {isCredentialExpiring(row) && <ExpiryBadge row={row} />}
                  </div>
                  <div className="quiet small clipped">{formatLabels(row).join(', ')}</div>
                </th>
                {products.map((product) => (
                  <td key={product} data-label={product}>
                    <ProductCell row={row} product={product} />
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {pager}
      {opened && <ClusterDialog row={opened} />}
    </div>
  );
}

function formatLabels({ labels = {} }: FleetRow): string[] {
  return Object.entries(labels).map(([key, value]) => `${key}=${value}`);
}

function ExpiryBadge({ row: { credentialExpiresAt: expiresAt = '' } }: { row: FleetRow }): ReactNode {
  const expired = Date.parse(expiresAt) < Date.now();
  return (
    <Badge tone={expired ? 'bad' : 'warn'}>
      Credential {expired ? 'expired' : 'expires'} <RelativeTime time={expiresAt} />
    </Badge>
  );
}

function ProductCell({ row, product }: { row: FleetRow; product: string }): ReactNode {
  const summary = row.products.find((item) => item.product === product);
  if (!summary) return <span className="quiet">{row.unread?.includes(product) ? 'Reading…' : '–'}</span>;
  const [health, tone] = HEALTH[summary.health];
  if (summary.health === 'absent') return <span className="quiet small">{health}</span>;
  const lag = describeVersionLag(summary);
  return (
    <div title={summary.message}>
      <div className="row">
        <code>{summary.version ?? 'unknown'}</code>
        {tone === 'good' ? <span className="dot good">{health}</span> : <Badge tone={tone}>{health}</Badge>}
      </div>
      <div className={`small ${summary.outdated ? `toned ${lag.tone}` : 'quiet'}`}>{lag.text}</div>
    </div>
  );
}

function ClusterDialog({ row }: { row: FleetRow }): ReactNode {
  return (
    <Dialog title={row.name} onClose={() => updateParams({ cluster: undefined })}>
      <div className="tags">
        {formatLabels(row).map((label) => (
          <button
            key={label}
            className="tag"
            title="Show the clusters with this label"
            onClick={() => updateParams({ selector: label, cluster: undefined, page: undefined })}
          >
            {label}
          </button>
        ))}
      </div>
      {row.federation && <p>In the federation {row.federation}.</p>}
      {row.credentialExpiresAt && (
        <p>Its credential is valid until {formatDateTime(row.credentialExpiresAt)}.</p>
      )}
      {row.products.map(({ product, message, health, observedAt }) => (
        <section key={product} className="entry">
          <div className="spread">
            <h3>{product}</h3>
            <span className="quiet small">
              as of <RelativeTime time={observedAt} />
            </span>
          </div>
          <ProductCell row={row} product={product} />
          {message && health !== 'absent' && <p className="prose">{message}</p>}
        </section>
      ))}
    </Dialog>
  );
}
