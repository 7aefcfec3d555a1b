import { expect, test } from 'vitest';
import { buildSecret, buildWebhookConfiguration } from './fixtures.js';
import { UPGRADE_HOP, useScenarios, V1, V2 } from './scenario.js';

const scenario = useScenarios();

function wantingCa(namespace: string) {
  const object = buildWebhookConfiguration(namespace, namespace, ['one']);
  const annotations = { 'cert-manager.io/inject-ca-from-secret': `${namespace}/ca` };
  const entries = object.webhooks.map((entry) => ({
    ...entry,
    clientConfig: { url: 'https://127.0.0.1/hook' },
  }));
  return { ...object, metadata: { ...object.metadata, annotations }, webhooks: entries };
}

test('a hop waits for a CA that can be injected now', async () => {
  const { run } = await scenario({
    releases: (name) => ({ [V1]: [buildSecret('other')], [V2]: [buildSecret('ca'), wantingCa(name)] }),
  });
  const { progress } = await run(UPGRADE_HOP, { timeout: 1000 });
  expect(progress).toMatchObject({ state: 'failed', reason: expect.stringContaining('has no CA') });
});

test('does not wait for CA injection when a later part creates the CA Secret', async () => {
  const { run } = await scenario({
    releases: (name) => ({ [V1]: [buildSecret('other')], [V2]: [wantingCa(name)] }),
  });
  expect((await run(UPGRADE_HOP, { timeout: 1000 })).progress.state).toBe('healthy');
});
