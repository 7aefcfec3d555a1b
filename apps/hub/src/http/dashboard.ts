import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import type { FastifyInstance } from 'fastify';
import { UserError, type SignInProvider } from '#model';
import type { OidcIssuer } from '../auth/oidc-settings.js';

/** Maps each route to a file and content type. No path is ever taken from a request. */
export const DASHBOARD_FILES = {
  '/': ['index.html', 'text/html'],
  '/assets/app.js': ['assets/app.js', 'text/javascript'],
  '/assets/app.css': ['assets/app.css', 'text/css'],
  '/assets/icon.svg': ['assets/icon.svg', 'image/svg+xml'],
} as const;

interface Asset {
  plain: Buffer;
  zipped: Buffer;
  etag: string;
}

export function serveDashboard(server: FastifyInstance, issuers: OidcIssuer[]): void {
  const providers = issuers.flatMap(({ name, issuer, dashboard }): SignInProvider[] =>
    dashboard ? [{ ...dashboard, issuer, label: dashboard.label ?? name }] : [],
  );
  const headers = {
    'content-security-policy': buildContentSecurityPolicy(providers),
    'x-content-type-options': 'nosniff',
    'referrer-policy': 'no-referrer',
    'cache-control': 'no-cache',
    vary: 'accept-encoding',
  };
  for (const [route, [file, type]] of Object.entries(DASHBOARD_FILES)) {
    let asset: Asset | undefined;
    server.get(route, async ({ headers: requestHeaders }, reply) => {
      asset ??= await loadAsset(file, providers);
      void reply.headers({ ...headers, etag: asset.etag }).type(`${type}; charset=utf-8`);
      if (requestHeaders['if-none-match'] === asset.etag) return reply.code(304).send();
      if (!requestHeaders['accept-encoding']?.includes('gzip')) return reply.send(asset.plain);
      return reply.header('content-encoding', 'gzip').send(asset.zipped);
    });
  }
}

/** Allows only the hub's script, no HTML from strings, and connections only to the hub and its OIDC issuers. */
function buildContentSecurityPolicy(providers: SignInProvider[]): string {
  const origins = new Set(providers.map(({ issuer }) => new URL(issuer).origin));
  return [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    ["connect-src 'self'", ...origins].join(' '),
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
  ].join('; ');
}

async function loadAsset(file: string, providers: SignInProvider[]): Promise<Asset> {
  const directory = join(dirname(createRequire(import.meta.url).resolve('#package')), 'dist/apps/web');
  const content = await readFile(join(directory, file), 'utf8').catch(() => {
    throw new UserError('unavailable', 'The dashboard has not been built. Run "npm run build".');
  });
  const providersAttribute = `name="providers" content="${encodeURIComponent(JSON.stringify(providers))}"`;
  const plain = Buffer.from(
    file === 'index.html' ? content.replace('name="providers" content=""', providersAttribute) : content,
  );
  const etag = `W/"${createHash('sha256').update(plain).digest('base64url')}"`;
  return { plain, zipped: await promisify(gzip)(plain), etag };
}
