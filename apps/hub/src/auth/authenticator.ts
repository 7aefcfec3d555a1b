import { createHash, timingSafeEqual } from 'node:crypto';
import type { Logger } from 'pino';
import { ADMIN_NAME, type Caller } from '#model';
import type { ServiceFactory } from '#services';
import type { OidcIssuer } from './oidc-settings.js';
import { AuthenticationError } from './authentication-error.js';

const REMEDY =
  'Run "fleetstep login", set FLEETSTEP_TOKEN, or send "Authorization: Bearer TOKEN". An admin creates tokens; the first is in admin.token in the hub\'s data directory';

/** Returns the caller for an Authorization header, or throws an `AuthenticationError`. */
export type Authenticator = (authorization: string | undefined) => Promise<Caller>;

export async function createAuthenticator(
  services: ServiceFactory,
  { adminToken, issuers, log }: { adminToken: string; issuers: OidcIssuer[]; log: Logger },
): Promise<Authenticator> {
  const oidc = issuers.length > 0 ? new (await import('./oidc.js')).OidcVerifier(issuers, log) : undefined;
  const rules = issuers.flatMap((issuer) =>
    issuer.rules.map(({ name, role, selector }) => [`${issuer.name}/${name}`, { role, selector }] as const),
  );
  await services.publishRules(Object.fromEntries(rules));
  const adminHash = hashToken(adminToken);

  return async (authorization) => {
    const token = /^Bearer +(\S+)$/i.exec(authorization ?? '')?.[1];
    if (!token) throw new AuthenticationError('The request has no bearer token', REMEDY);
    if (timingSafeEqual(hashToken(token), adminHash))
      return { name: ADMIN_NAME, role: 'admin', via: 'token' };
    if (oidc && token.includes('.')) return oidc.authenticate(token);
    const tokenCaller = await services.findTokenHolder(token);
    if (!tokenCaller) throw new AuthenticationError('The hub does not know this token', REMEDY);
    if (tokenCaller.expiresAt && Date.parse(tokenCaller.expiresAt) <= Date.now()) {
      const { name, expiresAt, via } = tokenCaller;
      throw new AuthenticationError(
        `The token ${name} expired at ${expiresAt}`,
        'Ask an admin for a new one',
        {
          name,
          via,
        },
      );
    }
    if (tokenCaller.disabled) {
      const { name, via } = tokenCaller;
      const remedy = `Ask an admin to run "fleetstep token enable ${name}"`;
      throw new AuthenticationError(`The token ${name} was restored from a backup, and is disabled`, remedy, {
        name,
        via,
      });
    }
    return tokenCaller;
  };
}

function hashToken(token: string): Buffer {
  return createHash('sha256').update(token).digest();
}
