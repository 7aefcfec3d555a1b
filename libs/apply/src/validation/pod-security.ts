import { getContainers, type KubeObject, getPodSpec, getRecordsAt, getValueAt } from '#objects';

const ENFORCE_LABEL = 'pod-security.kubernetes.io/enforce';

/** The capabilities that the `baseline` Pod Security Standard lets a container add. */
const BASELINE_CAPABILITIES = new Set(
  `AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID
   SYS_CHROOT`.split(/\s+/),
);

/**
 * Why Pod Security admission rejects `pod` in `namespace`, for when a dry run cannot tell. It covers only what every
 * version of `baseline` forbids: a mutating webhook may supply the fields that `restricted` adds.
 */
export function findPodSecurityViolation(
  pod: KubeObject,
  namespace: KubeObject | undefined,
): string | undefined {
  const level = namespace?.metadata.labels?.[ENFORCE_LABEL];
  if (level !== 'baseline' && level !== 'restricted') return undefined;
  const spec = getPodSpec(pod) ?? {};
  const violations = [
    ...['hostNetwork', 'hostPID', 'hostIPC'].filter((field) => spec[field] === true),
    ...getRecordsAt(spec, 'volumes').flatMap(({ hostPath }) => (hostPath ? ['hostPath volumes'] : [])),
    ...getContainers(pod).flatMap((container) => [
      ...(getValueAt(container, 'securityContext', 'privileged') === true ? ['privileged'] : []),
      ...getRecordsAt(container, 'ports').flatMap(({ hostPort }) => (hostPort ? ['hostPort'] : [])),
      ...[getValueAt(container, 'securityContext', 'capabilities', 'add') ?? []]
        .flat()
        .filter((capability) => !BASELINE_CAPABILITIES.has(String(capability)))
        .map((capability) => `capability ${capability}`),
    ]),
  ];
  return violations.length > 0
    ? `violates PodSecurity "${level}": ${[...new Set(violations)].join(', ')}`
    : undefined;
}
