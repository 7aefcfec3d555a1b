import { parseDuration, type CalendarEntry, type FleetRow } from '#model';
import type { DiagnosticResult, LogLevel, LogLevelRequest, Page } from '#model';
import type { RolloutRepository } from '#rollouts';
import { listWindowIntervals } from '#scheduler';
import type { Store } from '#store';
import type { Authorizer } from '../auth/authorizer.js';
import { isSelectorVisible } from '../auth/policies.js';
import { diagnoseHub } from '../doctor.js';
import { selectPage, type ListOptions } from '../pagination.js';
import { loadFleetRows } from './fleet.js';

/** Fleet-wide views and diagnostics, for the dashboard and monitoring. */
export class OverviewService {
  constructor(
    private readonly store: Store,
    private readonly authorizer: Authorizer,
    private readonly rolloutRepository: RolloutRepository,
  ) {}

  async listFleet(options: ListOptions): Promise<Page<FleetRow>> {
    await this.authorizer.requirePermission('read', { action: 'fleet.list' });
    const page = await selectPage((limit, after) => this.store.clusters.getPage(limit, after), {
      ...options,
      labelSelector: this.authorizer.narrowSelector(options.labelSelector),
    });
    return { ...page, items: await loadFleetRows(this.store, page.items) };
  }

  /** The intervals in which each Window is open or frozen, for `days` periods of 24 hours after `from`. */
  async getCalendar(from: number, days: number): Promise<Page<CalendarEntry>> {
    await this.authorizer.requirePermission('read', { action: 'calendar.list' });
    const items: CalendarEntry[] = [];
    for (const [name, window] of (await this.store.windows.getAll()).values) {
      if (await isSelectorVisible(this.store, this.authorizer, window.spec.clusterSelector))
        items.push({ window: name, spans: listWindowIntervals(window, from, from + days * 86_400_000) });
    }
    return { items };
  }

  async getMetrics(): Promise<string> {
    const auditAction = { action: 'metrics.read' };
    await this.authorizer.requirePermission('read', auditAction);
    if (this.authorizer.caller.selector)
      await this.authorizer.deny(
        auditAction,
        'The metrics count the whole fleet. Use a token with no selector.',
      );
    const { renderMetrics } = await import('./metrics.js');
    return renderMetrics(this.store, this.rolloutRepository);
  }

  async diagnose(): Promise<Page<DiagnosticResult>> {
    await this.authorizer.requirePermission('plan', { action: 'hub.diagnose' });
    return { items: await diagnoseHub(this.store) };
  }

  async getLogLevel(): Promise<LogLevel> {
    await this.authorizer.requirePermission('read', { action: 'log-level.get' });
    return this.store.logLevel.get();
  }

  async setLogLevel({ level, for: duration = '1h' }: LogLevelRequest): Promise<LogLevel> {
    const auditAction = {
      action: 'log-level.set',
      detail: level === 'default' ? level : `${level} for ${duration}`,
    };
    const previous = await this.store.logLevel.get();
    return this.authorizer.runAudited(
      'administer',
      auditAction,
      () => this.store.logLevel.set(level, parseDuration(duration)),
      (setting) => setting.level !== 'default' || previous.level !== 'default',
    );
  }
}
