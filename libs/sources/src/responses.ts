import { createHash } from 'node:crypto';
import type { z } from 'zod';
import { type HttpResponse, formatUrl } from '#http';
import { UserError } from '#model';

export function computeSha256(content: Buffer | string): string {
  return createHash('sha256').update(content).digest('hex');
}

/** `description` names the expected content, as in "a list of tags". */
export function parseJsonResponse<Schema extends z.ZodType>(
  response: HttpResponse,
  schema: Schema,
  description: string,
): z.output<Schema> {
  try {
    return schema.parse(JSON.parse(response.body.toString()));
  } catch {
    throw createContentError(response, description);
  }
}

export function createContentError({ url }: HttpResponse, description: string): UserError {
  return new UserError(
    'unavailable',
    `The response from ${formatUrl(url)} is not ${description}. Check the URL.`,
  );
}

/** Returns the body if it matches `digest`, which is `HEX` or `sha256:HEX`. Any other value skips the check. */
export function verifyDigest({ url, body }: HttpResponse, digest: string | null | undefined): Buffer {
  const expected = /^(?:sha256:)?([\da-f]{64})$/i.exec(digest ?? '')?.[1]?.toLowerCase();
  if (!expected || expected === computeSha256(body)) return body;
  throw new UserError(
    'unavailable',
    `${formatUrl(url)} does not have the digest that its source lists. It is corrupt, or was replaced: plan again.`,
  );
}

export function createReplacedError(): UserError {
  return new UserError(
    'conflict',
    'its source has replaced or withdrawn it since it was listed, and the listed content is unavailable. Create a new plan to use the current content.',
  );
}
