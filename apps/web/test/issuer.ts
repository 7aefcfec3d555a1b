import { createHash } from 'node:crypto';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { listen } from '#sandbox';

/** Starts an OpenID provider on loopback that requires PKCE and issues ID tokens with `claims`. */
export async function startIssuer() {
  const { publicKey, privateKey } = await generateKeyPair('RS256');
  let authorizationParams = new URLSearchParams();

  async function redeemCode(form: URLSearchParams) {
    const challenge = createHash('sha256')
      .update(form.get('code_verifier') ?? '')
      .digest('base64url');
    const sameClient = ['client_id', 'redirect_uri'].every(
      (name) => form.get(name) === authorizationParams.get(name),
    );
    if (form.get('code') !== 'code' || challenge !== authorizationParams.get('code_challenge') || !sameClient)
      return undefined;
    const token = new SignJWT({ nonce: authorizationParams.get('nonce'), ...issuer.claims })
      .setProtectedHeader({ alg: 'RS256' })
      .setIssuer(issuer.url)
      .setAudience(authorizationParams.get('client_id')!)
      .setIssuedAt()
      .setExpirationTime('10m');
    return { token_type: 'Bearer', access_token: 'opaque', id_token: await token.sign(privateKey) };
  }

  const server = createServer(async (request, response) => {
    const { url } = issuer;
    const { pathname, searchParams } = new URL(request.url!, url);
    if (pathname === '/authorize') {
      authorizationParams = searchParams;
      const location = `${authorizationParams.get('redirect_uri')}?code=code&state=${authorizationParams.get('state')}`;
      return void response.writeHead(302, { location }).end();
    }
    const routes = {
      '/.well-known/openid-configuration': () => ({
        issuer: url,
        authorization_endpoint: `${url}/authorize`,
        token_endpoint: `${url}/token`,
        jwks_uri: `${url}/keys`,
      }),
      '/keys': async () => ({ keys: [await exportJWK(publicKey)] }),
      '/token': async () => redeemCode(new URLSearchParams(await text(request))),
    };
    const body = await routes[pathname]?.();
    response
      .writeHead(body ? 200 : 400, {
        'content-type': 'application/json',
        'access-control-allow-origin': '*',
      })
      .end(JSON.stringify(body ?? { error: 'invalid_grant' }));
  });
  const issuer = {
    url: `http://127.0.0.1:${await listen(server)}`,
    claims: {},
    stop: () => server.close().closeAllConnections(),
  };
  return issuer;
}
