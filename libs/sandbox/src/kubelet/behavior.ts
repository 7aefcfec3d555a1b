import type { V1Container, V1ContainerStatus, V1Pod, V1PodStatus } from '@kubernetes/client-node';

const FAULTS = ['pull-error', 'crash-loop', 'crash-after-ready', 'never-ready', 'stay-pending'] as const;

/** `ready` lets a Job's pod succeed; `crash-loop` fails it, and `never-ready` keeps it running. */
export type PodBehavior = 'ready' | (typeof FAULTS)[number];

/** Returns one container's behavior, or undefined to derive it from the image name. */
export type PodBehaviorRule = (image: string, pod: V1Pod) => PodBehavior | undefined;

export function getBehavior(pod: V1Pod, container: V1Container, rule?: PodBehaviorRule): PodBehavior {
  const image = container.image ?? '';
  return rule?.(image, pod) ?? FAULTS.find((fault) => image.includes(fault)) ?? 'ready';
}

/** A behavior at one moment: `crash-after-ready` is first `ready`, then `crash-loop`. */
export type PodState = Exclude<PodBehavior, 'crash-after-ready' | 'stay-pending'>;

type ContainerState = Pick<V1ContainerStatus, 'ready' | 'state' | 'lastState'> & { restartCount?: number };

function buildContainerState(
  pod: V1Pod,
  { name, image }: V1Container,
  state: PodState,
  now: Date,
): ContainerState {
  const restartPolicy = pod.spec?.restartPolicy;
  const running = { running: { startedAt: now } };
  const buildTerminatedState = (exitCode: number, reason: string): V1ContainerStatus['state'] => ({
    terminated: { exitCode, reason, startedAt: now, finishedAt: now },
  });
  switch (state) {
    case 'ready':
      return restartPolicy === 'Always'
        ? { ready: true, state: running }
        : { ready: false, state: buildTerminatedState(0, 'Completed') };
    case 'never-ready':
      return { ready: false, state: running };
    case 'pull-error':
      return {
        ready: false,
        state: { waiting: { reason: 'ImagePullBackOff', message: `Back-off pulling image "${image}"` } },
      };
    case 'crash-loop': {
      if (restartPolicy === 'Never') return { ready: false, state: buildTerminatedState(1, 'Error') };
      const message = `back-off 40s restarting failed container=${name} pod=${pod.metadata?.name}`;
      const waiting = { reason: 'CrashLoopBackOff', message };
      return {
        ready: false,
        restartCount: 3,
        state: { waiting },
        lastState: buildTerminatedState(1, 'Error'),
      };
    }
  }
}

function getPodPhase(containers: V1ContainerStatus[]): string {
  if (containers.some(({ state }) => state?.waiting?.reason === 'ImagePullBackOff')) return 'Pending';
  if (!containers.every(({ state }) => state?.terminated)) return 'Running';
  return containers.some(({ state }) => state?.terminated?.exitCode) ? 'Failed' : 'Succeeded';
}

/** What a kubelet would report for a pod whose containers are in `states`. Init containers always succeed. */
export function buildPodStatus(pod: V1Pod, states: PodState[], now: Date): V1PodStatus {
  const buildContainerStatus = (
    { name, image = '' }: V1Container,
    containerState: ContainerState,
  ): V1ContainerStatus => ({
    name,
    image,
    imageID: '',
    started: Boolean(containerState.state?.running),
    restartCount: pod.status?.containerStatuses?.find((old) => old.name === name)?.restartCount ?? 0,
    ...containerState,
  });
  const containerStatuses = (pod.spec?.containers ?? []).map((container, index) =>
    buildContainerStatus(container, buildContainerState(pod, container, states[index] ?? 'ready', now)),
  );
  const ready = containerStatuses.every((container) => container.ready);
  const conditions = { PodScheduled: true, Initialized: true, ContainersReady: ready, Ready: ready };
  return {
    phase: getPodPhase(containerStatuses),
    startTime: pod.status?.startTime ?? now,
    conditions: Object.entries(conditions).map(([type, met]) => ({
      type,
      status: met ? 'True' : 'False',
      reason: met ? undefined : 'ContainersNotReady',
      lastTransitionTime: now,
    })),
    initContainerStatuses: pod.spec?.initContainers?.map((container) =>
      buildContainerStatus(container, {
        ready: true,
        state: { terminated: { exitCode: 0, reason: 'Completed' } },
      }),
    ),
    containerStatuses,
  };
}

/** The Warning event that goes with a state. */
export function getWarningEvent(
  { name, image }: V1Container,
  state: PodState,
): { reason: string; message: string } | undefined {
  return {
    ready: undefined,
    'never-ready': { reason: 'Unhealthy', message: 'Readiness probe failed: connection refused' },
    'pull-error': { reason: 'Failed', message: `Failed to pull image "${image}": not found` },
    'crash-loop': { reason: 'BackOff', message: `Back-off restarting failed container ${name}` },
  }[state];
}

export function buildLogLines({ image }: V1Container, state: PodState): string[] {
  return [
    `starting ${image}`,
    state === 'crash-loop' ? 'panic: the sandbox crashed this container' : 'serving',
  ];
}
