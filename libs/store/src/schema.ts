import type { AutoUpgradeView, ChatLink, ClusterView, DeliveryAttempt, LogLevel, Window } from '#model';
import type {
  StoredAutoUpgrade,
  StoredEndpoint,
  StoredProduct,
  StoredRollout,
  StoredToken,
} from './records.js';
import type { ScheduledRevert } from './scheduled-reverts.js';

// Stored format 1. An encrypted value has its key as associated data, so a renamed key makes it unreadable.

export interface RecordKind<Value = unknown> {
  /** The key segment after `fleetstep:`. */
  key: string;
  encryption: 'encrypted' | 'plain';
  /**
   * `last`: other records refer to it, so a backup lists and reads it after them and has no dangling reference.
   * `never`: it belongs to the running processes, and a restore leaves it unchanged.
   */
  backup: 'first' | 'last' | 'never';
  /** Never set: it only carries the record type. */
  value?: Value;
}

function defineKind<Value = unknown>(
  key: string,
  encryption: RecordKind['encryption'],
  backup: RecordKind['backup'],
): RecordKind<Value> {
  return { key, encryption, backup };
}

/** One key per record, in `Store.records`. A kind without a type gets it from its lib, as `get<Value>(id)`. */
export const KEY_VALUE_KINDS = {
  plans: defineKind('plan', 'encrypted', 'last'),
  rollouts: defineKind<StoredRollout>('rollout', 'encrypted', 'last'),
  pinnedDownloads: defineKind<string>('download', 'encrypted', 'last'),
  lastListedAt: defineKind('listing-time', 'encrypted', 'first'),
  autoUpgradeState: defineKind('auto-upgrade-memory', 'encrypted', 'first'),
  autoUpgradeStatuses: defineKind<AutoUpgradeView['status']>('auto-upgrade-status', 'encrypted', 'first'),
  sentEventKeys: defineKind<string[]>('told', 'encrypted', 'first'),
  watchCursors: defineKind<number>('cursor', 'encrypted', 'first'),
  lastDeliveryAttempts: defineKind<DeliveryAttempt>('last-attempt', 'encrypted', 'first'),
  slackThreads: defineKind('slack-thread', 'encrypted', 'first'),
  chatOrigins: defineKind<string>('chat-origin', 'encrypted', 'first'),
  pendingChatConfirmations: defineKind('chat-offer', 'encrypted', 'never'),
  pendingObservations: defineKind<1>('asked', 'encrypted', 'never'),
  idempotentResponses: defineKind('reply', 'encrypted', 'never'),
  rpcResponses: defineKind('errand', 'encrypted', 'never'),
  jobReceipts: defineKind<true>('receipt', 'encrypted', 'never'),
  retentionLock: defineKind<true>('expiry', 'encrypted', 'never'),
  accessRules: defineKind('access', 'encrypted', 'never'),
  settings: defineKind<LogLevel>('setting', 'encrypted', 'never'),
};

/** Every record kind, by its name in code. */
export const SCHEMA = {
  ...KEY_VALUE_KINDS,

  // One `Collection` each. `clusters:secrets` is encrypted.
  clusters: defineKind<ClusterView>('clusters', 'plain', 'first'),
  products: defineKind<StoredProduct>('products', 'encrypted', 'first'),
  windows: defineKind<Window>('windows', 'plain', 'first'),
  autoUpgrades: defineKind<StoredAutoUpgrade>('auto-upgrades', 'plain', 'first'),
  rolloutIds: defineKind<string>('rollouts', 'plain', 'last'),
  tokens: defineKind<StoredToken>('tokens', 'encrypted', 'first'),
  chatLinks: defineKind<ChatLink>('chat-links', 'encrypted', 'first'),
  webhookEndpoints: defineKind<StoredEndpoint>('endpoints', 'encrypted', 'first'),
  scheduledReverts: defineKind<ScheduledRevert>('reverts', 'plain', 'first'),

  // The class that owns each of these defines its layout and encoding.
  rolloutState: defineKind('ledger', 'plain', 'first'),
  rolloutIndexes: defineKind('ledgers', 'plain', 'first'),
  hopCheckpoints: defineKind('hops', 'encrypted', 'last'),
  lastWriters: defineKind('writers', 'plain', 'first'),
  hopDurations: defineKind('durations', 'plain', 'first'),
  observations: defineKind('seen', 'plain', 'first'),
  counters: defineKind('meters', 'plain', 'first'),
  releaseBundles: defineKind('release', 'encrypted', 'last'),
  installedReleases: defineKind('installed-releases', 'plain', 'first'),
  releaseHistory: defineKind('release-history', 'plain', 'first'),
  audit: defineKind('audit', 'plain', 'last'),
  leases: defineKind('lease', 'plain', 'never'),
  queues: defineKind('queue', 'plain', 'never'),
  workerStatus: defineKind('roll-call', 'plain', 'never'),
  replicationMarker: defineKind('replicated', 'plain', 'never'),
  restoreStaging: defineKind('restoring', 'plain', 'never'),
  format: defineKind('format', 'plain', 'never'),
  keyCheck: defineKind('key-proof', 'encrypted', 'never'),
  nextKeyCheck: defineKind('next-key-proof', 'encrypted', 'never'),
};
