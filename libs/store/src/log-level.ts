import type { LogLevel } from '#model';
import type { KeyValueStore } from './key-value-store.js';
import type { PubSub } from './pub-sub.js';

const SETTING_ID = 'log-level';
const DEFAULT_SETTING: LogLevel = { level: 'default' };

/** A temporary override of the log level of every hub and worker. */
export class LogLevelSetting {
  constructor(
    private readonly settings: KeyValueStore<LogLevel>,
    private readonly pubSub: PubSub,
  ) {}

  async get(): Promise<LogLevel> {
    return (await this.settings.get(SETTING_ID)) ?? DEFAULT_SETTING;
  }

  async set(level: LogLevel['level'], ttlMs: number): Promise<LogLevel> {
    const isOverride = level !== 'default' && ttlMs > 0;
    const setting = isOverride
      ? { level, until: new Date(Date.now() + ttlMs).toISOString() }
      : DEFAULT_SETTING;
    await (isOverride ? this.settings.put(SETTING_ID, setting, ttlMs) : this.settings.delete(SETTING_ID));
    await this.pubSub.publish(SETTING_ID);
    return setting;
  }

  /** Calls `applyLevel` with the current level, on each change and every second, until `stop` aborts. */
  async watch(stop: AbortSignal, applyLevel: (level: LogLevel['level']) => void): Promise<void> {
    for await (const _ of this.pubSub.poll(SETTING_ID, stop)) {
      // While Redis is unreachable, the level is unchanged.
      const setting = await this.get().catch(() => undefined);
      if (setting && !stop.aborted) applyLevel(setting.level);
    }
  }
}
