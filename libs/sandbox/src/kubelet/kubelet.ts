import { randomUUID } from 'node:crypto';
import type { V1Node, V1Pod } from '@kubernetes/client-node';
import { ApiError, type SandboxApiClient } from '../api-client.js';
import type { Certificate } from '../certificates.js';
import { LOOPBACK } from '../ports.js';
import {
  getBehavior,
  buildLogLines,
  buildPodStatus,
  getWarningEvent,
  type PodBehaviorRule,
  type PodState,
} from './behavior.js';
import { startLogServer, type LogServer } from './log-server.js';

const RETRY_DELAY_MS = 250;

interface TrackedPod {
  pod: V1Pod;
  /** The key of the last reported state, to avoid duplicate writes. */
  reported?: string;
  startedAt?: number;
  queue: Promise<void>;
}

function getPodPath({ metadata }: V1Pod): string {
  return `/api/v1/namespaces/${metadata?.namespace}/pods/${metadata?.name}`;
}

/** Simulates the scheduler and every node's kubelet. It runs no container, and only reports pod status. */
export class FakeKubelet {
  /** How long a `crash-after-ready` container stays ready. */
  crashAfterMs = 2000;
  private rule?: PodBehaviorRule;
  private readonly nodes: string[] = [];
  private readonly cordoned = new Set<string>();
  private readonly disconnected = new Set<string | undefined>();
  private readonly pods = new Map<string | undefined, TrackedPod>();
  private readonly logs = new Map<string, string[]>();
  private readonly abortController = new AbortController();
  private logServer?: LogServer;
  private roundRobinIndex = 0;

  constructor(private readonly api: SandboxApiClient) {}

  async start(certificate: Certificate, nodes: number): Promise<void> {
    this.logServer = await startLogServer(certificate, (container) => this.logs.get(container));
    for (let number = 1; number <= nodes; number++) await this.addNode(`node-${number}`);
    void this.api.follow(
      '/api/v1/pods',
      (pod, isDeleted) => this.onPodEvent(pod, isDeleted),
      this.abortController.signal,
    );
    void this.api.follow(
      '/api/v1/nodes',
      (node, isDeleted) => this.onNodeEvent(node, isDeleted),
      this.abortController.signal,
    );
  }

  /** Replaces the rule. It applies to running pods too, so it can make them fail or recover. */
  setRule(rule?: PodBehaviorRule): void {
    this.rule = rule;
    for (const tracked of this.pods.values()) this.enqueue(tracked);
  }

  async addNode(name: string, labels: Record<string, string> = {}, version?: string): Promise<void> {
    const { gitVersion } = await this.api.get('/version');
    await this.api.create('/api/v1/nodes', {
      metadata: { name, labels: { 'kubernetes.io/hostname': name, 'kubernetes.io/os': 'linux', ...labels } },
      status: {
        addresses: [{ type: 'InternalIP', address: LOOPBACK }],
        daemonEndpoints: { kubeletEndpoint: { Port: this.logServer?.port } },
        conditions: [{ type: 'Ready', status: 'True', reason: 'KubeletReady' }],
        nodeInfo: { kubeletVersion: version ?? gitVersion, bootID: randomUUID() },
      },
    });
    this.nodes.push(name);
  }

  /** Reports what a node's own kubelet would after a restart, an upgrade or a loss of the machine. */
  async setNode(
    name: string,
    update: { version?: string; ready?: boolean; rebooted?: boolean },
  ): Promise<void> {
    const { version, ready = true, rebooted } = update;
    const nodeInfo = { kubeletVersion: version, bootID: rebooted ? randomUUID() : undefined };
    const conditions = [{ type: 'Ready', status: ready ? 'True' : 'Unknown' }];
    await this.api.patch(`/api/v1/nodes/${name}/status`, { status: { conditions, nodeInfo } });
  }

  /**
   * Stops the node's kubelet, and does what the node lifecycle controller then would: it marks the node and its
   * pods as not ready, and taints the node. Pods that are deleted there stay Terminating.
   */
  async disconnectNode(name: string): Promise<void> {
    this.disconnected.add(name);
    await this.reportConnection(name, false);
    for (const tracked of this.pods.values()) {
      if (tracked.pod.spec?.nodeName !== name) continue;
      await tracked.queue;
      tracked.reported = undefined;
      const conditions = [{ type: 'Ready', status: 'False', lastTransitionTime: new Date() }];
      await this.api.patch(`${getPodPath(tracked.pod)}/status`, { status: { conditions } });
    }
  }

  async reconnectNode(name: string): Promise<void> {
    this.disconnected.delete(name);
    await this.reportConnection(name, true);
    for (const tracked of this.pods.values()) this.enqueue(tracked);
  }

  stop(): void {
    this.abortController.abort();
    this.logServer?.stop();
  }

  private async reportConnection(name: string, isConnected: boolean): Promise<void> {
    const path = `/api/v1/nodes/${name}`;
    const conditions = [
      { type: 'Ready', status: isConnected ? 'True' : 'Unknown', lastTransitionTime: new Date() },
    ];
    await this.api.patch(`${path}/status`, { status: { conditions } });
    const taints = isConnected ? null : [{ key: 'node.kubernetes.io/unreachable', effect: 'NoSchedule' }];
    await this.api.patch(path, { spec: { taints } });
  }

  private onPodEvent(pod: V1Pod, isDeleted: boolean): void {
    const uid = pod.metadata?.uid;
    if (isDeleted) return void this.pods.delete(uid);
    const tracked = Object.assign(this.pods.get(uid) ?? { queue: Promise.resolve() }, { pod });
    this.pods.set(uid, tracked);
    this.enqueue(tracked);
  }

  private onNodeEvent({ metadata: { name = '' } = {}, spec }: V1Node, isDeleted: boolean): void {
    if (isDeleted || spec?.unschedulable) this.cordoned.add(name);
    else this.cordoned.delete(name);
  }

  private enqueue(tracked: TrackedPod, delayMs = 0): void {
    if (this.abortController.signal.aborted) return;
    if (delayMs > 0) return void setTimeout(() => this.enqueue(tracked), delayMs).unref();
    tracked.queue = tracked.queue
      .then(() => this.syncPod(tracked))
      .catch((error: unknown) => {
        // The pod was deleted or changed, and the watch will report that.
        if (error instanceof ApiError && [404, 409].includes(error.status)) return;
        this.enqueue(tracked, RETRY_DELAY_MS);
      });
  }

  private async syncPod(tracked: TrackedPod): Promise<void> {
    const { pod } = tracked;
    const { uid, deletionTimestamp, deletionGracePeriodSeconds } = pod.metadata ?? {};
    if (!this.pods.has(uid) || this.disconnected.has(pod.spec?.nodeName)) return;
    if (deletionTimestamp) {
      if (deletionGracePeriodSeconds)
        await this.api.delete(getPodPath(pod), { gracePeriodSeconds: 0, preconditions: { uid } });
      return;
    }
    if (['Succeeded', 'Failed'].includes(pod.status?.phase ?? '')) return;
    const behaviors = (pod.spec?.containers ?? []).map((container) => getBehavior(pod, container, this.rule));
    if (!pod.spec?.nodeName && behaviors.includes('stay-pending')) {
      return this.reportOnce(tracked, 'unschedulable', () => this.reportUnschedulable(pod));
    }
    if (!pod.spec?.nodeName) return this.reportOnce(tracked, 'bound', () => this.bindPod(pod));

    const crashDelayMs = (tracked.startedAt ??= performance.now()) + this.crashAfterMs - performance.now();
    const states = behaviors.map((behavior): PodState => {
      if (behavior === 'crash-after-ready') return crashDelayMs > 0 ? 'ready' : 'crash-loop';
      return behavior === 'stay-pending' ? 'never-ready' : behavior;
    });
    await this.reportOnce(tracked, states.join(), () => this.reportStatus(pod, states));
    if (behaviors.includes('crash-after-ready') && crashDelayMs > 0) this.enqueue(tracked, crashDelayMs);
  }

  private async reportOnce(tracked: TrackedPod, update: string, write: () => Promise<void>): Promise<void> {
    if (tracked.reported === update) return;
    await write();
    tracked.reported = update;
  }

  private async bindPod(pod: V1Pod): Promise<void> {
    // A DaemonSet names each pod's node in this term.
    const required = pod.spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
    const pinned = required?.nodeSelectorTerms[0]?.matchFields?.[0]?.values?.[0];
    const schedulable = this.nodes.filter((name) => !this.cordoned.has(name) && !this.disconnected.has(name));
    // If no node is schedulable this fails, and is retried.
    await this.api.create(`${getPodPath(pod)}/binding`, {
      metadata: { name: pod.metadata?.name, uid: pod.metadata?.uid },
      target: { kind: 'Node', name: pinned ?? schedulable[this.roundRobinIndex++ % schedulable.length] },
    });
  }

  private async reportUnschedulable(pod: V1Pod): Promise<void> {
    const message = `0/${this.nodes.length} nodes are available: ${this.nodes.length} Insufficient cpu.`;
    await this.recordWarning(pod, { reason: 'FailedScheduling', message });
    const conditions = [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message }];
    await this.api.patch(`${getPodPath(pod)}/status`, { status: { conditions } });
  }

  private async reportStatus(pod: V1Pod, states: PodState[]): Promise<void> {
    const { namespace, name, uid } = pod.metadata ?? {};
    for (const [index, container] of (pod.spec?.containers ?? []).entries()) {
      const state = states[index] ?? 'ready';
      if (state !== 'pull-error')
        this.logs.set(`${namespace}/${name}/${container.name}`, buildLogLines(container, state));
      const warning = getWarningEvent(container, state);
      if (warning) await this.recordWarning(pod, warning);
    }
    // Endpoints refuse loopback addresses. This range is reserved for documentation, and nothing dials it.
    const podIP = pod.status?.podIP ?? `192.0.2.${(this.roundRobinIndex++ % 254) + 1}`;
    const status = { ...buildPodStatus(pod, states, new Date()), podIP };
    await this.api.patch(`${getPodPath(pod)}/status`, { metadata: { uid }, status });
  }

  private async recordWarning(pod: V1Pod, warning: { reason: string; message: string }): Promise<void> {
    const { namespace, name, uid } = pod.metadata ?? {};
    const now = new Date();
    await this.api.create(`/api/v1/namespaces/${namespace}/events`, {
      metadata: { generateName: `${name}.e` },
      involvedObject: { apiVersion: 'v1', kind: 'Pod', namespace, name, uid },
      type: 'Warning',
      count: 1,
      firstTimestamp: now,
      lastTimestamp: now,
      ...warning,
    });
  }
}
