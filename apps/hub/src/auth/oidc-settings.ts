import { readFile } from 'node:fs/promises';
import { parse } from 'yaml';
import { z } from 'zod';
import {
  callerSelectorSchema,
  isLoopback,
  getErrorMessage,
  nameSchema,
  roleSchema,
  UserError,
  validateSchema,
} from '#model';

export const secureUrlSchema = z.string().refine((text) => {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  return url?.protocol === 'https:' || (url?.protocol === 'http:' && isLoopback(url.hostname));
}, 'must be an https address');

const text = z.string().min(1);
const stringsSchema = z.union([text, z.array(text).min(1)]);

function createNamedListSchema<Item extends { name: string }>(item: z.ZodType<Item>): z.ZodType<Item[]> {
  return z
    .array(item)
    .min(1)
    .refine((items) => new Set(items.map(({ name }) => name)).size === items.length, 'names must be unique');
}

const ruleSchema = z.strictObject({
  name: nameSchema,
  // A public issuer issues a token for any audience to anyone.
  claims: z
    .record(text, stringsSchema)
    .refine(
      (claims) => Object.keys(claims).some((claim) => claim !== 'iss' && claim !== 'aud'),
      'must name a claim other than iss and aud, or everyone with an account there would have the role',
    ),
  role: roleSchema,
  selector: callerSelectorSchema.optional(),
});

const issuerSchema = z.strictObject({
  name: nameSchema,
  issuer: secureUrlSchema,
  audience: stringsSchema,
  jwksUri: secureUrlSchema.optional(),
  userClaim: text.default('sub'),
  dashboard: z
    .strictObject({
      clientId: text,
      label: text.optional(),
      scopes: z
        .array(text)
        .refine((scopes) => scopes.includes('openid'), 'must include openid')
        .default(['openid', 'profile', 'email']),
    })
    .optional(),
  rules: createNamedListSchema(ruleSchema),
});
export type OidcIssuer = z.infer<typeof issuerSchema>;

const settingsSchema = z.strictObject({ issuers: createNamedListSchema(issuerSchema) });

export async function readIssuers(file: string): Promise<OidcIssuer[]> {
  try {
    // The failsafe schema parses every scalar as a string, so numeric IDs keep all their digits.
    return validateSchema(settingsSchema, parse(await readFile(file, 'utf8'), { schema: 'failsafe' }))
      .issuers;
  } catch (error) {
    throw new UserError('invalid', `Invalid OIDC settings in ${file}:\n${getErrorMessage(error)}`);
  }
}
