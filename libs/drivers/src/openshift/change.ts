import type { ClusterVersionSnapshot } from './observe.js';

export interface OpenShiftState extends ClusterVersionSnapshot {
  channel?: string;
  /** False after the first hop, when the available updates are unknown. */
  isLive: boolean;
}

/** The cluster's state before the hop. */
export interface OpenShiftCheckpoint {
  channel?: string;
  /** Operators and pools that were already degraded. They fail the hop only at its timeout. */
  unwell: string[];
  /** Operators that are not part of the release, and so have their own versions. */
  foreign: string[];
  /** By pool name: nodes that were cordoned or not Ready, and that the hop does not wait for. */
  unavailableNodeCounts?: Record<string, number>;
}

export interface OpenShiftChange {
  from: string;
  to: string;
  channel: string;
  acceptedRisks: string[];
  /** Milliseconds. */
  degradedFor: number;
  before: OpenShiftCheckpoint;
}
