import * as oauth from 'oauth4webapi';
import type { SignInProvider } from '#model';
import { storeToken } from './token.js';

const STORAGE_KEY = 'fleetstep.sign-in';

interface SignInAttempt {
  provider: SignInProvider;
  state: string;
  nonce: string;
  verifier: string;
  stay: boolean;
  /** The URL fragment of the requested page. */
  hash: string;
}

/** The hub embeds the providers in the page, so that no API route is unauthenticated. */
export function getSignInProviders(): SignInProvider[] {
  const listed = document.querySelector<HTMLMetaElement>('meta[name=providers]')?.content;
  return listed ? JSON.parse(decodeURIComponent(listed)) : [];
}

const getRedirectUri = (): string => location.origin + location.pathname;

/** The hub accepts an issuer without TLS only on loopback. */
function getRequestOptions({ issuer }: SignInProvider): oauth.HttpRequestOptions<'GET' | 'POST', unknown> {
  return { [oauth.allowInsecureRequests]: issuer.startsWith('http:') };
}

async function discoverServer(provider: SignInProvider): Promise<oauth.AuthorizationServer> {
  const issuer = new URL(provider.issuer);
  return oauth.processDiscoveryResponse(
    issuer,
    await oauth.discoveryRequest(issuer, getRequestOptions(provider)),
  );
}

/** Redirects to the identity provider: the authorization code flow with PKCE, as a public client. */
export async function beginSignIn(provider: SignInProvider, isPersistent: boolean): Promise<void> {
  if (!isSecureContext)
    throw new Error('This way of signing in needs the dashboard to be served over HTTPS.');
  const url = new URL((await discoverServer(provider)).authorization_endpoint ?? '');
  oauth.checkProtocol(url, provider.issuer.startsWith('https:'));
  const attempt: SignInAttempt = {
    provider,
    state: oauth.generateRandomState(),
    nonce: oauth.generateRandomNonce(),
    verifier: oauth.generateRandomCodeVerifier(),
    stay: isPersistent,
    hash: location.hash,
  };
  const query = {
    response_type: 'code',
    client_id: provider.clientId,
    redirect_uri: getRedirectUri(),
    scope: provider.scopes.join(' '),
    state: attempt.state,
    nonce: attempt.nonce,
    code_challenge: await oauth.calculatePKCECodeChallenge(attempt.verifier),
    code_challenge_method: 'S256',
  };
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify(attempt));
  location.assign(url);
}

/** After a redirect from the provider, exchanges the authorization code for an ID token. */
export async function finishSignIn(): Promise<void> {
  const callbackUrl = new URL(location.href);
  const storedAttempt = sessionStorage.getItem(STORAGE_KEY);
  if (!storedAttempt || !callbackUrl.searchParams.has('state')) return;
  sessionStorage.removeItem(STORAGE_KEY);
  const {
    provider,
    state,
    nonce,
    verifier,
    stay: isPersistent,
    hash,
  } = JSON.parse(storedAttempt) as SignInAttempt;
  history.replaceState(null, '', location.pathname + hash);

  const server = await discoverServer(provider);
  const client = { client_id: provider.clientId };
  const response = await oauth.authorizationCodeGrantRequest(
    server,
    client,
    oauth.None(),
    oauth.validateAuthResponse(server, client, callbackUrl, state),
    getRedirectUri(),
    verifier,
    getRequestOptions(provider),
  );
  const tokens = await oauth.processAuthorizationCodeResponse(server, client, response, {
    expectedNonce: nonce,
    requireIdToken: true,
  });
  storeToken(tokens.id_token ?? '', isPersistent);
}

export function describeFailure(error: unknown): string {
  const { error_description: description, error: code, message } = error as oauth.ResponseBodyError;
  return `Signing in with the identity provider failed: ${description ?? code ?? message}`;
}
