import { describe, expect, test } from 'vitest';
import type { Refusal } from '#model';
import {
  buildRoleBinding,
  buildCoreObject,
  buildCrd,
  buildDeployment,
  buildRole,
  buildWorkload,
} from './fixtures.js';
import { UPGRADE_HOP, useScenarios, V1, V2 } from './scenario.js';

const scenario = useScenarios();
const getMessages = ({ refusals }: { refusals: Refusal[] }) => refusals.map(({ message }) => message);

describe.concurrent('pod admission', () => {
  const ENFORCE = 'pod-security.kubernetes.io/enforce';
  const privileged = { container: { securityContext: { privileged: true } } };
  const createNamespace = (name: string, level: string) =>
    buildCoreObject('Namespace', name, { metadata: { labels: { [ENFORCE]: level } } });
  const start = async (next: (namespace: string) => any[], level = 'baseline') => {
    const subject = await scenario({
      releases: (name) => ({ [V1]: [buildDeployment('app', V1)], [V2]: next(name) }),
    });
    const namespace = createNamespace(subject.namespace, level);
    await subject.patch(namespace, namespace);
    return subject;
  };
  const expectRejection = (subject: string, cause: string) => [
    expect.stringMatching(`pods of ${subject} of ${V2}: .*${cause}`),
  ];

  test('refuses a privileged pod, also behind what the hop creates and claim templates', async ({
    expect,
  }) => {
    const { plan, writes } = await start((name) => [
      buildCoreObject('ServiceAccount', 'new'),
      { apiVersion: 'scheduling.k8s.io/v1', kind: 'PriorityClass', metadata: { name }, value: 5 },
      buildDeployment('app', V2, { pod: { serviceAccountName: 'new', priorityClassName: name } }),
      buildDeployment('idle', V2, { ...privileged, spec: { replicas: 0 } }),
      buildWorkload('StatefulSet', 'store', V2, {
        pod: { serviceAccountName: 'new', priorityClassName: name },
        container: { ...privileged.container, volumeMounts: [{ name: 'data', mountPath: '/data' }] },
        spec: {
          volumeClaimTemplates: [
            {
              metadata: { name: 'data' },
              spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
            },
          ],
        },
      }),
    ]);
    await expect
      .poll(async () => getMessages(await plan([UPGRADE_HOP])))
      .toEqual(expectRejection('StatefulSet/.*/store', 'baseline:latest.*privileged'));
    expect(await writes()).toEqual([]);
  });

  test('uses the namespace labels that the hop writes', async () => {
    const planWithLevels = async (before: string, after: string) => {
      const { plan } = await scenario({
        releases: (name) => {
          const shape = { ...privileged, metadata: { namespace: `${name}-own` } };
          return {
            [V1]: [createNamespace(`${name}-own`, before), buildDeployment('app', V1)],
            [V2]: [
              createNamespace(`${name}-own`, after),
              buildDeployment('app', V2),
              buildDeployment('agent', V2, shape),
            ],
          };
        },
      });
      return getMessages(await plan([UPGRADE_HOP]));
    };
    expect(await planWithLevels('baseline', 'privileged')).toEqual([]);
    expect(await planWithLevels('privileged', 'baseline')).toEqual(
      expectRejection('Deployment/.*/agent', 'privileged'),
    );
  });

  test('needs no permission to create pods', async ({ expect }) => {
    const { using, create, namespace } = await start(() => [
      buildDeployment('app', V2),
      buildDeployment('agent', V2, privileged),
    ]);
    const rules = [
      { apiGroups: ['*'], resources: ['*'], verbs: ['get', 'list', 'watch'] },
      { apiGroups: ['apps'], resources: ['*'], verbs: ['*'] },
    ];
    await create(
      buildRole(namespace, rules),
      buildRoleBinding(namespace, namespace, { kind: 'User', name: 'restricted' }),
    );
    await expect
      .poll(async () => getMessages(await using({ isRestricted: true }).plan([UPGRADE_HOP])))
      .toEqual(expectRejection('Deployment/.*/agent', 'privileged'));
  });

  test('refuses a missing PriorityClass and a request above the quota, but not quota in use', async ({
    expect,
  }) => {
    const request = (memory: string) => ({ container: { resources: { requests: { memory } } } });
    const { plan, create, sandbox, namespace } = await start(() => [
      buildDeployment('app', V2, request('512Mi')),
      buildDeployment('large', V2, request('2Gi')),
      buildDeployment('urgent', V2, { pod: { priorityClassName: 'absent' } }),
    ]);
    const hard = { 'requests.memory': '1Gi' };
    await create(buildCoreObject('ResourceQuota', 'memory', { spec: { hard } }));
    await sandbox.api.patch(`/api/v1/namespaces/${namespace}/resourcequotas/memory/status`, {
      status: { hard, used: hard },
    });
    await expect
      .poll(async () => getMessages(await plan([UPGRADE_HOP])))
      .toEqual([
        ...expectRejection('Deployment/.*/large', 'exceeded quota'),
        ...expectRejection('Deployment/.*/urgent', 'no PriorityClass'),
      ]);
  });

  test("refuses a policy's denial of the pod, but not of the credential", async ({ expect }) => {
    const { plan, create, patch, namespace } = await start(() => [buildDeployment('app', V2)]);
    const type = { apiVersion: 'admissionregistration.k8s.io/v1', metadata: { name: namespace } };
    const policy = { ...type, kind: 'ValidatingAdmissionPolicy' };
    const matchConstraints = {
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
      resourceRules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods'] }],
    };
    await create(
      {
        ...policy,
        spec: {
          matchConstraints,
          validations: [{ expression: "object.spec.containers[0].image.contains('@')" }],
        },
      },
      {
        ...type,
        kind: 'ValidatingAdmissionPolicyBinding',
        spec: { policyName: namespace, validationActions: ['Deny'] },
      },
    );
    await expect
      .poll(async () => getMessages(await plan([UPGRADE_HOP])))
      .toEqual(expectRejection('Deployment/.*/app', 'denied request'));
    await patch(policy, {
      spec: { validations: [{ expression: "request.userInfo.username.startsWith('system:')" }] },
    });
    await expect.poll(async () => getMessages(await plan([UPGRADE_HOP]))).toEqual([]);
  });
});

test('where SecurityContextConstraints fill in the security context, only baseline violations are refused', async () => {
  const { plan, create, patch, namespace } = await scenario({
    releases: () => ({
      [V1]: [buildDeployment('app', V1)],
      [V2]: [buildDeployment('app', V2), buildDeployment('agent', V2, { pod: { hostPID: true } })],
    }),
  });
  await patch(buildCoreObject('Namespace', namespace), {
    metadata: { labels: { 'pod-security.kubernetes.io/enforce': 'restricted' } },
  });
  await expect.poll(async () => getMessages(await plan([UPGRADE_HOP]))).toHaveLength(2);
  await create(buildCrd('security.openshift.io', [], {}, 'SecurityContextConstraints'));
  await expect
    .poll(async () => getMessages(await plan([UPGRADE_HOP])))
    .toEqual([expect.stringMatching(/agent of .*hostPID/)]);
});
