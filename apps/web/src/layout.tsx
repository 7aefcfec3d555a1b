import { useEffect, useRef, type ReactNode } from 'react';
import { AuditPage } from './audit.js';
import { FleetPage } from './fleet/page.js';
import { NewRolloutPage } from './plan/page.js';
import { RolloutsPage } from './rollout/list.js';
import { RolloutPage } from './rollout/page.js';
import { buildHref, useRoute } from './router.js';
import { useSession } from './session/session.js';
import { EmptyState, Logo, PageHeader } from './ui/indicators.js';
import { ThemeSwitch } from './ui/theme.js';
import { WindowsPage } from './windows/page.js';

function renderPage(path: string): ReactNode {
  const rollout = /^\/rollouts\/([a-z0-9][-a-z0-9.]*)$/.exec(path)?.[1];
  if (rollout) return <RolloutPage key={rollout} name={rollout} />;
  if (path === '/') return <FleetPage />;
  if (path === '/rollouts') return <RolloutsPage />;
  if (path === '/new') return <NewRolloutPage />;
  if (path === '/windows') return <WindowsPage />;
  if (path === '/audit') return <AuditPage />;
  return (
    <>
      <PageHeader title="Not found" />
      <EmptyState title="There is no such page">
        <a href={buildHref('/')}>Go to the fleet</a>
      </EmptyState>
    </>
  );
}

export function Layout({ onSignOut }: { onSignOut(): void }): ReactNode {
  const { identity, hasPermission } = useSession();
  const { path } = useRoute();
  const main = useRef<HTMLElement>(null);
  // Moves keyboard and screen reader focus to the new content, as a page load does.
  useEffect(() => {
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [path]);

  const section = path === '/new' || path.startsWith('/rollouts') ? '/rollouts' : path;
  const tabs = { '/': 'Fleet', '/rollouts': 'Rollouts', '/windows': 'Windows', '/audit': 'Audit' };
  return (
    <>
      <header className="top">
        <a className="brand" href={buildHref('/')}>
          <Logo /> fleetstep
        </a>
        <nav aria-label="Pages">
          {Object.entries(tabs)
            .filter(([to]) => to !== '/audit' || hasPermission('administer'))
            .map(([to, label]) => (
              <a key={to} href={buildHref(to)} aria-current={to === section ? 'page' : undefined}>
                {label}
              </a>
            ))}
        </nav>
        <div className="who">
          <span className="quiet small">
            {identity.user ?? identity.name} · {identity.role}
            {identity.selector && ` for ${identity.selector}`}
          </span>
          <ThemeSwitch />
          <button className="plain" onClick={onSignOut}>
            Sign out
          </button>
        </div>
      </header>
      <main ref={main} tabIndex={-1}>
        {renderPage(path)}
      </main>
    </>
  );
}
