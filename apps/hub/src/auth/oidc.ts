import {
  createRemoteJWKSet,
  customFetch,
  decodeJwt,
  errors,
  jwtVerify,
  type FetchImplementation,
  type JWTPayload,
  type JWTVerifyGetKey,
} from 'jose';
import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import { EnvHttpProxyAgent, fetch, type Dispatcher } from 'undici';
import { z } from 'zod';
import { UserError, userSchema, type Caller } from '#model';
import { secureUrlSchema, type OidcIssuer } from './oidc-settings.js';
import { AuthenticationError } from './authentication-error.js';

/** Asymmetric algorithms only: a public key must not be usable as an HMAC secret. */
const ALGORITHMS = ['RS', 'PS', 'ES'].flatMap((family) => [256, 384, 512].map((bits) => family + bits));
const CLOCK_TOLERANCE_SECONDS = 30;
const TIMEOUT_MS = 5000;

/** Error codes that indicate an issuer failure, not an invalid token. */
const ISSUER_ERROR_CODES = ['ERR_JOSE_GENERIC', 'ERR_JWKS_TIMEOUT', 'ERR_JWKS_INVALID'];

/** Verifies tokens from the configured issuers and maps them to callers. */
export class OidcVerifier {
  private readonly dispatcher = new EnvHttpProxyAgent();
  private readonly keys = new LRUCache<OidcIssuer, JWTVerifyGetKey>({
    max: 1000,
    fetchMethod: (issuer) => createKeySet(issuer, this.dispatcher),
  });

  constructor(
    private readonly issuers: OidcIssuer[],
    private readonly log: Logger,
  ) {}

  async authenticate(token: string): Promise<Caller> {
    const { iss, aud = [] } = await this.translateErrors(async () => decodeJwt(token));
    const candidates = this.issuers.filter(({ issuer }) => issuer === iss);
    const issuer =
      candidates.find((candidate) =>
        [aud].flat().some((tokenAudience) => getAudiences(candidate).includes(tokenAudience)),
      ) ?? candidates[0];
    if (!issuer) throw createTokenError("has an issuer that the hub's OIDC settings do not list");
    const { payload } = await this.translateErrors(async () =>
      jwtVerify(token, await this.keys.forceFetch(issuer), {
        issuer: issuer.issuer,
        audience: getAudiences(issuer),
        algorithms: [...ALGORITHMS, 'EdDSA'],
        requiredClaims: ['exp'],
        clockTolerance: CLOCK_TOLERANCE_SECONDS,
      }),
    );
    return resolveCaller(issuer, payload);
  }

  private translateErrors<Result>(operation: () => Promise<Result>): Promise<Result> {
    return operation().catch((error: unknown) => {
      if (error instanceof errors.JWTExpired) throw createTokenError('has expired');
      if (error instanceof errors.JWTClaimValidationFailed) {
        throw createTokenError(`has an "${error.claim}" claim that the hub does not accept, or none`);
      }
      if (error instanceof errors.JOSEError && !ISSUER_ERROR_CODES.includes(error.code)) {
        throw createTokenError('is malformed, or not signed by its issuer');
      }
      this.log.warn({ err: error }, "An OIDC issuer's keys could not be read");
      throw new UserError(
        'unavailable',
        "The hub cannot read the keys of this token's issuer. See the hub log for the cause.",
      );
    });
  }
}

function getAudiences({ audience, dashboard }: OidcIssuer): string[] {
  return [audience, dashboard?.clientId ?? []].flat();
}

async function createKeySet(
  { issuer, jwksUri }: OidcIssuer,
  dispatcher: Dispatcher,
): Promise<JWTVerifyGetKey> {
  // Node's global fetch ignores HTTPS_PROXY.
  const fetchKeys: FetchImplementation = async (url, { headers, ...options }) =>
    (await fetch(url, { ...options, headers: [...headers], dispatcher })) as Response;
  return createRemoteJWKSet(new URL(jwksUri ?? (await discoverJwksUri(issuer, dispatcher))), {
    timeoutDuration: TIMEOUT_MS,
    [customFetch]: fetchKeys,
  });
}

async function discoverJwksUri(issuer: string, dispatcher: Dispatcher): Promise<string> {
  const url = `${issuer.replace(/\/$/, '')}/.well-known/openid-configuration`;
  const response = await fetch(url, {
    dispatcher,
    redirect: 'error',
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (!response.ok) throw new Error(`${url} returned HTTP ${response.status}.`);
  const schema = z.object({ issuer: z.literal(issuer), jwks_uri: secureUrlSchema });
  return schema.parse(await response.json()).jwks_uri;
}

/** Applies the first rule whose claims all match. */
function resolveCaller({ name: issuer, userClaim, rules }: OidcIssuer, claims: JWTPayload): Caller {
  const user = getClaimValues(claims, userClaim)[0]?.replaceAll(' ', '%20');
  if (!userSchema.safeParse(user).success) throw createTokenError(`has no usable "${userClaim}" claim`);
  const name = `oidc:${issuer}:${user}`;
  const rule = rules.find((candidate) =>
    Object.entries(candidate.claims).every(([claim, allowed]) =>
      getClaimValues(claims, claim).some((value) => [allowed].flat().includes(value)),
    ),
  );
  if (!rule) {
    throw new AuthenticationError(
      `No OIDC rule gives ${name} a role`,
      'Ask an admin to add one',
      { name, via: 'oidc' },
      403,
    );
  }
  const expiresAt = new Date((claims.exp ?? 0) * 1000).toISOString();
  const { role, selector } = rule;
  return { name, user, role, selector, via: 'oidc', rule: `${issuer}/${rule.name}`, expiresAt };
}

function getClaimValues(claims: JWTPayload, claim: string): string[] {
  // Some issuers let users set any email address.
  if (claim === 'email' && String(claims.email_verified) === 'false') return [];
  const values = [claims[claim]].flat();
  return values.filter((value) => ['string', 'number', 'boolean'].includes(typeof value)).map(String);
}

function createTokenError(cause: string): AuthenticationError {
  return new AuthenticationError(
    `The OIDC token ${cause}`,
    'Get a new one, for the issuer and audience that the hub expects',
    { name: 'anonymous', via: 'oidc' },
  );
}
