import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Browser, Page } from 'playwright-core';
import { afterAll, afterEach, beforeAll, describe, expect, it } from 'vitest';
import { startValkey, createTemporaryDirectory, writeSampleProduct, type Valkey } from '#sandbox';
import { Store } from '#store';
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
import { startIssuer } from './issuer.js';

const MARKUP = '<img src=x onerror=alert(1)><b id="injected">';

describe.skipIf(!CHROMIUM)('the dashboard, with no worker', () => {
  let hub: TestHub, valkey: Valkey, browser: Browser, issuer: Awaited<ReturnType<typeof startIssuer>>;
  let page: Page, pageErrors: string[];
  const listClusterNames = () => page.locator('tbody button.name').allInnerTexts();

  beforeAll(async () => {
    [valkey, browser, issuer] = await Promise.all([startValkey(), launchBrowser(), startIssuer()]);
    const settings = join(createTemporaryDirectory('oidc').path, 'oidc.yaml');
    const rules = [{ name: 'sre', claims: { groups: 'sre' }, role: 'approver' }];
    const dashboard = { clientId: 'dashboard', label: `Example "${MARKUP}` };
    await writeFile(
      settings,
      JSON.stringify({ issuers: [{ name: 'corp', issuer: issuer.url, audience: 'api', dashboard, rules }] }),
    );
    hub = await startHub({ redis: valkey.url, worker: false, env: { FLEETSTEP_OIDC: settings } });
    ({ page, pageErrors } = await openPage(browser, `${hub.url}/#token=${hub.token}`, {
      timezoneId: 'Asia/Tokyo',
    }));
  });
  afterEach(() => expect(pageErrors).toEqual([]));
  afterAll(async () => {
    await Promise.all([browser?.close(), hub?.stop(), issuer?.stop()]);
    await valkey?.stop();
  });

  it('removes the token from the URL, and shows a hint on each empty page', async () => {
    await waitForText(page, 'fleetstep cluster add');
    expect(page.url()).toBe(`${hub.url}/`);
    await page.getByRole('link', { name: 'Rollouts' }).click();
    await waitForText(page, 'No rollouts yet');
    await page.getByRole('link', { name: 'New rollout' }).click();
    await waitForText(page, 'fleetstep apply -f');
  });

  it('rejects a wrong token, and signs out one that is revoked', async () => {
    const { token } = await hub.json('token create vera --role viewer');
    const session = await openPage(browser, `${hub.url}/#/windows`, PHONE);
    await session.page.getByLabel('Token').fill('wrong');
    await getButton(session.page, 'Sign in').click();
    await waitForText(session.page, 'does not accept this token');
    await expectAccessible(session.page);
    await signIn(session.page, ` ${token} `);
    await waitForText(session.page, 'No windows');
    expect(
      await session.page.getByRole('link', { name: 'Audit' }).or(getButton(session.page, 'Freeze…')).count(),
    ).toBe(0);
    expect(await session.page.evaluate('localStorage.length')).toBe(0);

    await hub.ok('token revoke vera');
    await session.page.getByRole('link', { name: 'Rollouts' }).click();
    await waitForText(session.page, 'has expired, or was revoked');
    expect(await session.page.evaluate('sessionStorage.length')).toBe(0);
    await session.page.close();
  });

  it('signs in by OIDC and returns to the requested page', async () => {
    const session = await openPage(browser, `${hub.url}/#/windows?week=1`);
    const signInAs = (claims) => {
      issuer.claims = claims;
      return getButton(session.page, `Continue with Example "${MARKUP}`).click();
    };
    await signInAs({ sub: 'mallory', groups: ['sre'], nonce: 'of-another-sign-in' });
    await waitForText(session.page, /identity provider failed: .*nonce/);
    await signInAs({ sub: 'bob', groups: ['sales'] });
    await waitForText(session.page, 'No OIDC rule gives oidc:corp:bob a role');
    await getButton(session.page, 'Sign out').click();
    await signInAs({ sub: 'ada', groups: ['sre'] });
    await waitForText(session.page, 'ada · approver');
    expect(session.page.url()).toBe(`${hub.url}/#/windows?week=1`);
    expect(session.pageErrors).toEqual([]);
    await session.page.close();
  });

  it("draws a week of windows in the viewer's time zone, and creates and deletes a freeze", async () => {
    const spec = {
      timeZone: 'UTC',
      start: '13:00',
      end: '17:00',
      days: ['mon', 'tue', 'wed', 'thu', 'fri', 'sat', 'sun'],
    };
    await hub.apply({ kind: 'Window', metadata: { name: 'daily' }, spec });
    await page.goto(`${hub.url}/#/windows?week=1`);
    await expect
      .poll(() => page.locator('.week li').allTextContents())
      .toEqual(Array.from({ length: 7 }, () => ['daily 00:00–02:00', 'daily 22:00–24:00']).flat());

    await getButton(page, 'Freeze…').click();
    await page.getByLabel('Reason').fill(MARKUP);
    await page.getByLabel('Name').fill('incident-7');
    await getButton(page, 'Freeze').click();
    await waitForText(page, `incident-7 freezes every cluster: ${MARKUP}`);
    await waitForText(page, 'Freeze: incident-7');
    expect((await hub.json('get window incident-7')).spec).toEqual({ freeze: true, reason: MARKUP });
    await expectAccessible(page);

    await getButton(page, 'Lift incident-7').click();
    await getButton(page, 'Lift the freeze').click();
    await page.getByRole('alert').waitFor({ state: 'detached' });
    expect((await hub.json('get windows')).items).toHaveLength(1);
  });

  it('lists and filters the audit log', async () => {
    await page.getByRole('link', { name: 'Audit' }).click();
    await page.getByLabel('Target').fill('incident-7');
    await expect
      .poll(() => page.locator('tbody code').allInnerTexts())
      .toEqual(['window.delete', 'window.create']);
    await expectAccessible(page);
  });

  it('sorts unhealthy clusters first among 10,000, renders one page, and escapes names', async () => {
    await hub.ok(['apply', '-f', await writeSampleProduct(hub.directory, ['v1.1.3', 'v1.2.2'])]);
    const key = Buffer.from(await readFile(join(hub.data, 'key'), 'utf8'), 'base64');
    const store = await Store.open({ url: valkey.url, key });
    const now = new Date().toISOString();
    // Written directly to the store, because the API rejects this name.
    const hostile = `z${MARKUP}`;
    const seedCluster = (name, index) => {
      const credentialExpiresAt =
        index === 7000 ? new Date(Date.now() + 3 * 86_400_000).toISOString() : undefined;
      const metadata = { name, labels: { ring: String(index % 100) } };
      const available = name === hostile ? { status: 'Unknown', message: MARKUP } : { status: 'True' };
      const conditions = [{ type: 'Available', ...available }];
      return [
        store.clusters.put(name, { metadata, spec: {}, status: { credentialExpiresAt } }),
        store.observations.put('beacon', name, [
          { part: 'main', version: 'v1.1.3', observedAt: now, conditions },
        ]),
      ];
    };
    const fleet = [...Array.from({ length: 9999 }, (_, index) => `edge-${10_000 + index}`), hostile];
    await Promise.all(fleet.flatMap(seedCluster)).finally(() => store.close());

    await page.getByRole('link', { name: 'Fleet', exact: true }).click();
    await waitForText(page, '1–50 of 10,000');
    expect((await listClusterNames()).slice(0, 3)).toEqual([hostile, 'edge-17000', 'edge-10000']);
    expect(await listClusterNames()).toHaveLength(50);
    await waitForText(page, 'Credential expires in 3 days');

    await page.getByLabel('Selector').fill('ring in (0,99');
    await waitForText(page, 'is not valid');
    await page.getByLabel('Selector').fill('ring in (0,99)');
    await waitForText(page, '1–50 of 200');
    await getButton(page, 'Unreachable 1').click();
    await getButton(page, hostile).click();
    await expect.poll(() => page.url()).toContain('cluster=');
    await page.reload();
    await page.getByRole('dialog', { name: hostile }).getByText(MARKUP, { exact: true }).waitFor();
    expect(await listClusterNames()).toEqual([hostile]);
    expect(await page.locator('#injected, main img').count()).toBe(0);
  });

  it('has a Trusted Types policy that blocks innerHTML', async () => {
    await expect(page.evaluate(`document.body.innerHTML = ${JSON.stringify(MARKUP)}`)).rejects.toThrow(
      /TrustedHTML/,
    );
    await expect.poll(() => pageErrors.splice(0).join()).toContain('TrustedHTML');
  });
});
