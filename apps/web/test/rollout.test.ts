import type { Browser, Page } from 'playwright-core';
import { afterAll, afterEach, beforeAll, describe, expect, it } from 'vitest';
import { installSample, startCluster, writeSampleProduct, type SandboxCluster } from '#sandbox';
import { startHub, type TestHub } from '#test';
import {
  getButton,
  CHROMIUM,
  expectAccessible,
  launchBrowser,
  PHONE,
  waitForText,
  signIn,
  openPage,
} from './browser.js';

const MARKUP = '<img/src=x/onerror=alert(1)><b/id=injected>';

describe.skipIf(!CHROMIUM)('the dashboard, on real clusters', () => {
  let hub: TestHub, browser: Browser, staging: SandboxCluster, prod: SandboxCluster;
  let page: Page, pageErrors: string[];

  const createToken = async (name, role) => (await hub.json(`token create ${name} --role ${role}`)).token;
  const getRow = (name) => page.getByRole('row').filter({ has: getButton(page, name) });
  const getImageTag = async (cluster) => {
    const { spec } = await cluster.api.get('/apis/apps/v1/namespaces/beacon/deployments/beacon-api');
    return spec.template.spec.containers.map(({ image }) => image.split(':')[1]).join();
  };

  beforeAll(async () => {
    [hub, browser, staging, prod] = await Promise.all([
      startHub(),
      launchBrowser(),
      startCluster({ name: 'staging' }),
      startCluster({ name: 'prod' }),
    ]);
    // The fake kubelet logs a container's image, so this container's log contains markup.
    const sidecar = { name: 'sidecar', image: `crash-loop${MARKUP}` };
    const product = await writeSampleProduct(hub.directory, ['v1.1.3', 'v1.2.2', 'v1.3.4', 'v1.4.0'], {
      edit(objects, version) {
        const api = objects.find(
          ({ kind, metadata }) => kind === 'Deployment' && metadata.name === 'beacon-api',
        );
        if (version === 'v1.4.0') api.spec.template.spec.containers.push(sidecar);
      },
    });
    const [token] = await Promise.all([
      createToken('olga', 'operator'),
      installSample(staging, 'v1.2.2'),
      installSample(prod, 'v1.1.3'),
      hub.addCluster(staging, '--label', 'env=staging'),
      hub.addCluster(prod, '--label', 'env=prod'),
      hub.ok(['apply', '-f', product]),
    ]);
    ({ page, pageErrors } = await openPage(browser, hub.url));
    await signIn(page, token);
  });
  afterEach(() => expect(pageErrors).toEqual([]));
  afterAll(() => Promise.all([browser?.close(), hub?.stop(), staging?.stop(), prod?.stop()]));

  it('observes the fleet automatically, and shows the version lag of each cluster', async () => {
    await expect.poll(() => getRow('prod').innerText()).toMatch(/v1\.1\.3\s+Healthy\s+3 minors behind/);
    await expect.poll(() => getRow('staging').innerText()).toMatch(/v1\.2\.2\s+Healthy\s+2 minors behind/);
    await expectAccessible(page);
  });

  it('shows a refusal with its remedy and any warning, and offers no start', async () => {
    await page.getByRole('link', { name: 'Upgrade beacon' }).click();
    await page.getByLabel('Target').fill('1.1');
    await page.route(/\/plans\b/, async (route) => {
      const plan = await (await route.fetch()).json();
      await route.fulfill({
        json: {
          ...plan,
          warnings: [{ cluster: '*', code: 'source-unavailable', message: 'What it listed before is used.' }],
        },
      });
    });
    await getButton(page, 'Plan').click();
    await waitForText(page, /listed before is used/);
    await page.unrouteAll({ behavior: 'wait' });
    await waitForText(page, /never downgrades: choose a newer target/);
    expect(await getButton(page, 'Start this plan').count()).toBe(0);
  });

  it('lets a risk be accepted, and lists it with the removals', async () => {
    const applyProduct = (spec) =>
      hub.apply({
        kind: 'Product',
        metadata: { name: 'beacon' },
        spec: { source: { directory: `${hub.directory}/beacon` }, ...spec },
      });
    await applyProduct({ requires: { kubernetes: '<1.0' } });
    await page.getByLabel('Target').fill('1.2');
    await getButton(page, 'Plan').click();
    await page.getByLabel('Accept the risk').check();
    await getButton(page, 'Plan').click();
    await waitForText(page, 'Accepted risks');
    await waitForText(page, 'v1.1.3 → v1.2.2: ConfigMap/beacon/beacon-polling');
    await expectAccessible(page);
    await page.getByLabel('Accept the risk').uncheck();
    await applyProduct({});
  });

  it('plans, starts, is approved from a phone, and follows to the end', async () => {
    await page.getByLabel('Target').fill('1.3');
    for (const [index, name] of ['staging', 'prod'].entries()) {
      await getButton(page, 'Add a stage').click();
      const stage = page.getByRole('group', { name: `Stage ${index + 1}` });
      await stage.getByLabel('Name').fill(name);
      await stage.getByLabel('Selector').fill(`env=${name}`);
    }
    await page.getByLabel('Needs approval').last().check();
    await getButton(page, 'Plan').click();
    await waitForText(page, '3 hops on 2 clusters, to v1.3.4.');
    await page.locator('summary', { hasText: 'v1.1.3 → v1.2.2' }).click();
    await waitForText(page, /\+ .*beacon\/api:v1\.2\.2/);
    await expectAccessible(page);
    await expect.poll(() => page.url()).toContain('plan=');
    const plan = new URLSearchParams(page.url().split('?')[1]).get('plan');

    await page.getByLabel('Rollout name').fill('to-1-3');
    await getButton(page, 'Start this plan').click();
    await waitForText(page, 'is waiting for approval');
    expect((await hub.json('get rollout to-1-3')).status.plan).toBe(plan);
    expect([await getImageTag(staging), await getImageTag(prod)]).toEqual(['v1.3.4', 'v1.1.3']);

    await getButton(page, 'Review and approve').click();
    await getButton(page, 'Approve').click();
    await waitForText(page, 'someone else must approve it');
    await page.keyboard.press('Escape');
    await getButton(page, 'Pause').click();
    await getButton(page, 'Resume').click();

    const phone = await openPage(browser, page.url(), PHONE);
    await signIn(phone.page, await createToken('ada', 'approver'));
    await getButton(phone.page, 'Review and approve').waitFor();
    expect(await getButton(phone.page, 'Abort').count()).toBe(0);
    await expectAccessible(phone.page);
    await getButton(phone.page, 'Review and approve').tap();
    await expect
      .poll(() => phone.page.getByRole('dialog').innerText())
      .toMatch(/v1\.1\.3\s+→\s+v1\.2\.2\s+→\s+v1\.3\.4/);
    await getButton(phone.page, 'Approve').tap();

    await waitForText(page, 'approved by ada');
    await page.getByRole('status').getByText('Succeeded').waitFor();
    expect(await getRow('prod').getByRole('img').getAttribute('aria-label')).toMatch(
      /^v1\.2\.2: succeeded.*v1\.3\.4: succeeded/,
    );
    expect(await getImageTag(prod)).toBe('v1.3.4');
    expect(phone.pageErrors).toEqual([]);
    await phone.page.close();
  });

  it('resumes watching an ended rollout when it is rolled back', async () => {
    await getButton(page, 'Roll back').click();
    await page.getByRole('dialog').getByRole('button', { name: 'Roll back' }).click();
    await getButton(page, 'Rolled back 2').waitFor();
    expect([await getImageTag(staging), await getImageTag(prod)]).toEqual(['v1.2.2', 'v1.2.2']);
  });

  it('shows a rolled-back hop, with its cause and escaped log in a dialog', async () => {
    await page.goto(`${hub.url}/#/new?product=beacon&to=1.4&selector=env%3Dstaging&hopTimeout=60s`);
    await getButton(page, 'Plan').click();
    await getButton(page, 'Start this plan').click();
    await page.getByRole('status').getByText('Failed', { exact: true }).waitFor();
    expect(await getRow('staging').innerText()).toContain('Rolled back');
    expect(await getImageTag(staging)).toBe('v1.3.4');
    await expectAccessible(page);

    await getButton(page, 'See why staging stopped').focus();
    await page.keyboard.press('Enter');
    const log = await page.getByRole('region', { name: 'Events and log lines' }).innerText();
    expect(log).toContain(`starting crash-loop${MARKUP}`);
    expect(log).toContain('panic: the sandbox crashed this container');
    expect(await page.locator('#injected, dialog img').count()).toBe(0);
    await expectAccessible(page);
    await page.keyboard.press('Escape');
    await expect.poll(() => page.evaluate('document.activeElement.textContent')).toBe('See why');

    await page.getByRole('link', { name: 'Rollouts' }).click();
    await page.getByRole('link', { name: 'to-1-3' }).waitFor();
    await expectAccessible(page);
  });
});
