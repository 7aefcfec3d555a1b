import type { HttpCheck } from '#model';
import type { CheckContext, CheckFailureReason } from './context.js';
import { fillTemplate, createPlaceholderResolver } from './placeholders.js';
import { sendCheckRequest, buildRequestTarget } from './http-request.js';

export async function probeHttp(check: HttpCheck, context: CheckContext): Promise<CheckFailureReason> {
  const values = createPlaceholderResolver(context);
  const expectedText = check.contains === undefined ? undefined : fillTemplate(check.contains, values);
  const { status, body } = await sendCheckRequest(buildRequestTarget(check, values), {
    ca: check.ca,
    signal: context.signal,
    expected: check.status,
    readBody: expectedText !== undefined,
  });
  if (check.status ? status !== check.status : status < 200 || status > 299) {
    return `${check.url} returned HTTP ${status}, not ${check.status ?? '2xx'}`;
  }
  return expectedText && !body.includes(expectedText)
    ? `the response from ${check.url} does not contain "${check.contains}"`
    : undefined;
}
