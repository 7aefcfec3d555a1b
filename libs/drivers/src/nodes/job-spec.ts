import { posix } from 'node:path';
import {
  getAwaitedPlan,
  parseGoDuration,
  type KubeObject,
  mirrorImage,
  type NodePlan,
  parseImage,
  type PlanContainer,
  toImageTag,
} from '#objects';
import type { ResolvedNodePlan } from './change.js';
import { toLabelValue, getPlanLabel, getSecretVolumeName, buildUniqueName } from './names.js';
import { HOSTNAME } from './node.js';

export const CONTROLLER_LABEL = 'upgrade.cattle.io/controller';
export const PLAN_LABEL = 'upgrade.cattle.io/plan';
const EXCLUSIVE_LABEL = 'upgrade.cattle.io/exclusive';
const DEADLINE_SECONDS = 900;
const TTL_SECONDS = 900;
const PRIVILEGED = { privileged: true, capabilities: { add: ['CAP_SYS_BOOT'] } };
const HOST_PROCESS = { windowsOptions: { hostProcess: true, runAsUserName: 'NT AUTHORITY\\SYSTEM' } };

export interface JobOptions {
  mirrors: Record<string, string>;
  /** The timeout for one node, in milliseconds. */
  timeout: number;
}

/**
 * `upgrade` is the Job that system-upgrade-controller would create, without its kubectl container. `prepare` must
 * finish before the node is cordoned, so it is a separate Job if the Plan cordons.
 */
export function buildJobs(
  resolvedPlan: ResolvedNodePlan,
  node: KubeObject,
  options: JobOptions,
): { prepare?: KubeObject; upgrade: KubeObject } {
  const { spec } = resolvedPlan.plan;
  const windows = node.metadata.labels?.['kubernetes.io/os'] === 'windows';
  const upgrade = buildContainer('upgrade', spec.upgrade, resolvedPlan, options);
  upgrade.securityContext ??= windows ? HOST_PROCESS : PRIVILEGED;
  if (!spec.prepare || getAwaitedPlan(resolvedPlan.plan))
    return { upgrade: buildJob('apply', resolvedPlan, node, options, { containers: [upgrade] }) };

  const prepare = buildContainer('prepare', spec.prepare, resolvedPlan, options);
  if (windows) prepare.securityContext = HOST_PROCESS;
  if (!shouldCordon(resolvedPlan.plan))
    return {
      upgrade: buildJob('apply', resolvedPlan, node, options, {
        initContainers: [prepare],
        containers: [upgrade],
      }),
    };
  return {
    prepare: buildJob('prepare', resolvedPlan, node, options, { containers: [prepare] }),
    upgrade: buildJob('apply', resolvedPlan, node, options, { containers: [upgrade] }),
  };
}

export function shouldCordon({ spec }: NodePlan): boolean {
  return spec.drain !== undefined || spec.cordon === true;
}

function buildJob(
  verb: string,
  { plan, version, hash }: ResolvedNodePlan,
  node: KubeObject,
  { timeout }: JobOptions,
  containers: object,
): KubeObject {
  const { metadata, spec } = plan;
  const labels = {
    [CONTROLLER_LABEL]: 'fleetstep',
    [EXCLUSIVE_LABEL]: String(spec.exclusive ?? false),
    'upgrade.cattle.io/node': toLabelValue(node.metadata.name),
    [PLAN_LABEL]: toLabelValue(metadata.name),
    'upgrade.cattle.io/version': toLabelValue(toImageTag(version)),
    [getPlanLabel(metadata.name)]: hash,
    ...omitKeys(metadata.labels, /cattle\.io\//),
  };
  const annotations = omitKeys(metadata.annotations, /cattle\.io\/|kubectl\.kubernetes\.io\//);
  const ttlSeconds = Math.max(TTL_SECONDS, Math.ceil(parseGoDuration(spec.postCompleteDelay) / 1000) + 60);
  const { jobActiveDeadlineSecs: deadlineSeconds = -1 } = spec;
  const identity = [verb, metadata.name, node.metadata.name, hash];
  return {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: {
      name: buildUniqueName(`${verb}-${metadata.name}-on-${node.metadata.name}`, ...identity),
      namespace: metadata.namespace,
      labels,
      annotations: { 'upgrade.cattle.io/ttl-seconds-after-finished': String(ttlSeconds), ...annotations },
    },
    spec: {
      completions: 1,
      parallelism: 1,
      // A second pod would upgrade a node again after its reboot.
      backoffLimit: 0,
      podReplacementPolicy: 'TerminatingOrFailed',
      ttlSecondsAfterFinished: ttlSeconds,
      activeDeadlineSeconds:
        deadlineSeconds < 0
          ? Math.max(DEADLINE_SECONDS, Math.ceil(timeout / 1000))
          : deadlineSeconds || undefined,
      template: { metadata: { labels, annotations }, spec: { ...buildPodSpec(plan, node), ...containers } },
    },
  };
}

function buildPodSpec({ metadata, spec }: NodePlan, node: KubeObject): object {
  const buildInExpression = (key: string, value: string | undefined): object[] => [
    { key, operator: 'In', values: [value] },
  ];
  const onNode = {
    matchExpressions: buildInExpression(HOSTNAME, node.metadata.labels?.[HOSTNAME]),
    // Two nodes can have one host name.
    matchFields: buildInExpression('metadata.name', node.metadata.name),
  };
  const antiAffinityExpressions = spec.exclusive
    ? buildInExpression(EXCLUSIVE_LABEL, 'true')
    : buildInExpression(PLAN_LABEL, toLabelValue(metadata.name));
  const podInfo = ['labels', 'annotations'].map((path) => ({
    path,
    fieldRef: { apiVersion: 'v1', fieldPath: `metadata.${path}` },
  }));
  return {
    hostIPC: true,
    hostPID: true,
    hostNetwork: true,
    dnsPolicy: 'ClusterFirstWithHostNet',
    restartPolicy: 'Never',
    serviceAccountName: spec.serviceAccountName,
    priorityClassName: spec.priorityClassName,
    imagePullSecrets: spec.imagePullSecrets,
    affinity: {
      nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [onNode] } },
      podAntiAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution: [
          { labelSelector: { matchExpressions: antiAffinityExpressions }, topologyKey: HOSTNAME },
        ],
      },
    },
    tolerations: [
      { key: 'node.kubernetes.io/unschedulable', operator: 'Exists', effect: 'NoSchedule' },
      ...(spec.tolerations ?? []),
    ],
    volumes: [
      { name: 'host-root', hostPath: { path: '/', type: 'Directory' } },
      { name: 'pod-info', downwardAPI: { defaultMode: 0o644, items: podInfo } },
      ...(spec.secrets ?? []).map(({ name, defaultMode, ignoreUpdates = false }) => ({
        name: getSecretVolumeName(name),
        secret: { secretName: name, defaultMode, optional: ignoreUpdates },
      })),
      ...(spec.upgrade.volumes ?? []).map(({ name, source }) => ({ name, hostPath: { path: source } })),
    ],
  };
}

function buildContainer(
  name: string,
  { image, command, args, envs = [], envFrom, volumes = [], securityContext }: PlanContainer,
  { plan, version, hash }: ResolvedNodePlan,
  { mirrors }: JobOptions,
): Record<string, unknown> {
  const { tag, digest } = parseImage(image);
  const fields = { NODE_NAME: 'spec.nodeName', POD_NAME: 'metadata.name', POD_UID: 'metadata.uid' };
  const planVariables = { NAME: plan.metadata.name, LATEST_HASH: hash, LATEST_VERSION: toImageTag(version) };
  return {
    name,
    image: mirrorImage((tag ?? digest) ? image : `${image}:${toImageTag(version)}`, mirrors),
    imagePullPolicy: 'IfNotPresent',
    command,
    args,
    env: [
      ...Object.entries(fields).map(([key, fieldPath]) => ({
        name: `SYSTEM_UPGRADE_${key}`,
        valueFrom: { fieldRef: { fieldPath } },
      })),
      ...envs,
      ...Object.entries(planVariables).map(([key, value]) => ({ name: `SYSTEM_UPGRADE_PLAN_${key}`, value })),
    ],
    envFrom,
    securityContext,
    volumeMounts: [
      { name: 'host-root', mountPath: '/host' },
      { name: 'pod-info', mountPath: '/run/system-upgrade/pod', readOnly: true },
      ...(plan.spec.secrets ?? []).map((secret) => ({
        name: getSecretVolumeName(secret.name),
        mountPath: posix.resolve('/run/system-upgrade/secrets', secret.path || secret.name),
        readOnly: true,
      })),
      ...volumes.map((volume) => ({ name: volume.name, mountPath: volume.destination })),
    ],
  };
}

function omitKeys(entries: Record<string, string> = {}, keys: RegExp): Record<string, string> {
  return Object.fromEntries(Object.entries(entries).filter(([key]) => !keys.test(key)));
}
