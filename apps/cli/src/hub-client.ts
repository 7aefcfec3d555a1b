import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { HubClient, type HttpTransport } from '#client';
import { isLoopback, UserError } from '#model/core';
import { resolveDataDirectory } from './data-directory.js';
import { readLogin, type SavedLogin } from './saved-login.js';

const CONNECT_TIMEOUT_MS = 10_000;
const PROXY_VARIABLES = ['HTTPS_PROXY', 'https_proxy', 'HTTP_PROXY', 'http_proxy'];

export function connectToHub(): HubClient {
  const url = process.env.FLEETSTEP_URL?.trim();
  const token = process.env.FLEETSTEP_TOKEN?.trim();
  if (url) return createHubClient(resolveLoginForUrl(url, token));
  // FLEETSTEP_DATA overrides a saved login, which may be for a production hub.
  const saved = process.env.FLEETSTEP_DATA ? undefined : readLogin();
  return createHubClient(saved ? { ...saved, token: token || saved.token } : resolveLocalLogin(token));
}

export function createHubClient({ url, token, ca }: SavedLogin): HubClient {
  if (!/^[!-~]+$/.test(token)) {
    throw new UserError(
      'invalid',
      'The token has spaces or line breaks in it. Pass only the token, in FLEETSTEP_TOKEN or to "fleetstep login".',
    );
  }
  return new HubClient({ url, token, transport: (request) => sendRequest(request, ca) });
}

export function parseHubUrl(url: string, subject: string): URL {
  const parsed = URL.canParse(url) ? new URL(url) : undefined;
  if (parsed && /^https?:$/.test(parsed.protocol) && !parsed.password && !parsed.search && !parsed.hash)
    return parsed;
  throw new UserError(
    'invalid',
    `${subject} is not a plain address. Write it as http://127.0.0.1:7440 or https://HOST.`,
  );
}

/** A locally stored token is sent only to its own hub. */
function resolveLoginForUrl(url: string, token: string | undefined): SavedLogin {
  const { origin, href } = parseHubUrl(url, 'FLEETSTEP_URL');
  if (token) return { url, token };
  const saved = readLogin();
  if (saved && new URL(saved.url).href === href) return saved;
  const local = readDataFile('hub.url') === origin && readDataFile('admin.token');
  if (local) return { url, token: local };
  throw new UserError(
    'forbidden',
    `FLEETSTEP_URL is set and FLEETSTEP_TOKEN is not. Set it to a token of that hub; the first is in admin.token in the hub's data directory.`,
  );
}

function resolveLocalLogin(token: string | undefined): SavedLogin {
  const url = readDataFile('hub.url');
  const localToken = token || readDataFile('admin.token');
  if (url && localToken) return { url, token: localToken };
  throw new UserError(
    'unavailable',
    `No hub is running with its data in ${resolveDataDirectory()}. Start one with "fleetstep hub", or set FLEETSTEP_URL and FLEETSTEP_TOKEN to reach another.`,
  );
}

function readDataFile(name: string): string | undefined {
  try {
    return readFileSync(join(resolveDataDirectory(), name), 'utf8').trim();
  } catch {
    return undefined;
  }
}

function sendRequest(
  { method, url, headers, body, idleTimeoutMs, signal }: Parameters<HttpTransport>[0],
  ca?: string,
): ReturnType<HttpTransport> {
  // Importing node:http also loads its WebSocket client, which takes longer than the rest of a command.
  const { Agent, request } = process.getBuiltinModule(
    url.protocol === 'https:' ? 'node:https' : 'node:http',
  ) as typeof import('node:https');
  // As with kubectl, HTTPS_PROXY, HTTP_PROXY and NO_PROXY apply to every host but loopback.
  const isProxied = !isLoopback(url.hostname) && PROXY_VARIABLES.some((name) => process.env[name]);
  const agent = isProxied ? new Agent({ proxyEnv: process.env }) : undefined;
  return new Promise((resolve, reject) => {
    // The `timeout` option applies until the socket connects, and `setTimeout` afterward.
    const outgoing = request(
      url,
      { method, headers, signal, ca, agent, timeout: CONNECT_TIMEOUT_MS },
      (incoming) =>
        resolve({
          status: incoming.statusCode ?? 0,
          header: (name) => incoming.headers[name]?.toString(),
          text: incoming.setEncoding('utf8'),
        }),
    );
    outgoing.setTimeout(idleTimeoutMs, () => outgoing.destroy(new Error('request timed out')));
    // When every address of a name fails, the error has a code and no message.
    outgoing.on('error', (error: NodeJS.ErrnoException) =>
      reject(new Error(error.message.trim() || error.code)),
    );
    if (typeof body !== 'object' || body instanceof Uint8Array) outgoing.end(body);
    else process.getBuiltinModule('node:stream').pipeline(body, outgoing, (error) => error && reject(error));
  });
}
