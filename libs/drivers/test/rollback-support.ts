import type { Webhook } from '#sandbox';

export const runKubectl = (scenario: any, command: string) =>
  scenario.sandbox.kubectl([...command.split(' '), '-n', scenario.namespace]);

export const createWidget = (namespace: string) => ({
  apiVersion: `${namespace}.example.com/v1`,
  kind: 'Widget',
  metadata: { name: 'one' },
});

/** Sends every update of a ConfigMap in `namespace` to the webhook. */
export const createConfigMapWebhook = (namespace: string, { url, caBundle }: Webhook) => ({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'ValidatingWebhookConfiguration',
  metadata: { name: namespace },
  webhooks: [
    {
      name: `${namespace}.example.com`,
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      clientConfig: { url, caBundle },
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
      rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['UPDATE'], resources: ['configmaps'] }],
    },
  ],
});
