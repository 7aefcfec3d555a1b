import type { LookupAddress, LookupOptions } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { BlockList, isIP, type LookupFunction } from 'node:net';
import { callbackify } from 'node:util';
import { Agent, EnvHttpProxyAgent, type Dispatcher } from 'undici';

/** The URL, its address or a redirect is not allowed. The message contains no part of the URL. */
export class BlockedUrlError extends Error {}

/** Link-local ranges and other cloud metadata addresses, which serve instance credentials. */
const blockList = new BlockList();
blockList.addSubnet('169.254.0.0', 16);
blockList.addSubnet('fe80::', 10, 'ipv6');
blockList.addSubnet('64:ff9b::169.254.0.0', 112, 'ipv6');
blockList.addAddress('fd00:ec2::254', 'ipv6');
blockList.addAddress('fd00:ec2::23', 'ipv6');
blockList.addAddress('fd20:ce::254', 'ipv6');
blockList.addAddress('100.100.100.200');

export function assertAllowedAddress(address: string): void {
  const family = isIP(address);
  if (family && blockList.check(address, family === 6 ? 'ipv6' : 'ipv4')) {
    throw new BlockedUrlError(
      'the URL leads to a link-local or cloud metadata address, which fleetstep never reaches',
    );
  }
}

export async function resolveAllowedAddresses(
  hostname: string,
  options?: LookupOptions,
): Promise<LookupAddress[]> {
  const addresses = await lookup(hostname, { ...options, all: true });
  for (const { address } of addresses) assertAllowedAddress(address);
  return addresses;
}

/** The socket connects to exactly the validated addresses, which prevents DNS rebinding. */
const guardedLookup: LookupFunction = callbackify((hostname: string, options: LookupOptions) =>
  resolveAllowedAddresses(hostname, options),
);

/** An agent that connects only to allowed addresses. With `useProxy`, it honors the proxy environment variables. */
export function createGuardedAgent({
  useProxy,
  ca,
  signal,
  ...limits
}: { useProxy: boolean; ca?: string; signal?: AbortSignal } & Pick<
  Agent.Options,
  'headersTimeout' | 'bodyTimeout' | 'maxResponseSize'
>): Dispatcher {
  const connect = { ca, signal, lookup: guardedLookup, autoSelectFamily: true };
  return new (useProxy ? EnvHttpProxyAgent : Agent)({ ...limits, connect });
}

/** Parses and validates `text`. The addresses that a host name resolves to are validated on connect. */
export function parseUrl(text: string, base?: URL): URL {
  const url = URL.canParse(text, base?.href) ? new URL(text, base) : undefined;
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:') {
    throw new BlockedUrlError('the URL must be a valid one that starts with http:// or https://');
  }
  if (url.username || url.password) {
    throw new BlockedUrlError('the URL contains credentials; send them in headers, from a variable');
  }
  assertAllowedAddress(url.hostname.replace(/^\[|\]$/g, ''));
  return url;
}

export interface RequestTarget {
  url: URL;
  headers: Record<string, string>;
}

export const REDIRECT_STATUSES = [301, 302, 303, 307, 308];

/** Resolves `location` against `url`. Throws if the target is blocked or downgrades https to http. */
export function resolveRedirect(url: URL, location: string): URL {
  const next = parseUrl(location, url);
  if (url.protocol === 'https:' && next.protocol === 'http:') {
    throw new BlockedUrlError('it redirects from https to http; put the final address in url');
  }
  return next;
}

/** Like `resolveRedirect`, but rejects another host, and drops `headers` if the origin changes. */
export function resolveSameHostRedirect({ url, headers }: RequestTarget, location: string): RequestTarget {
  const next = resolveRedirect(url, location);
  // Another host is usually a login page, whose HTTP 200 does not indicate that the service is healthy.
  if (next.hostname !== url.hostname) {
    throw new BlockedUrlError(
      'it redirects to another host; put the final address in url, or add credentials',
    );
  }
  return { url: next, headers: next.origin === url.origin ? headers : {} };
}
