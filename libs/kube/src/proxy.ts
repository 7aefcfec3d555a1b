import { BlockList, isIP } from 'node:net';
import type { ClusterEntry } from './kubeconfig.js';

const LOOPBACK = ['localhost', '127.0.0.0/8', '::1/128'];

/** The proxy that kubectl would use: `proxy-url`, else the environment's, unless NO_PROXY names the server. */
export function findProxyUrl(cluster: ClusterEntry, env: NodeJS.ProcessEnv): string | undefined {
  if (cluster['proxy-url']) return cluster['proxy-url'];
  const url = new URL(cluster.server);
  const isSecure = url.protocol === 'https:';
  const proxy = isSecure ? env.HTTPS_PROXY || env.https_proxy : env.HTTP_PROXY || env.http_proxy;
  if (!proxy) return undefined;

  const host = url.hostname.replace(/^\[|\]$/g, '');
  const address = `${url.hostname}:${url.port || (isSecure ? 443 : 80)}`;
  const exceptions = (env.NO_PROXY || env.no_proxy || '').toLowerCase().split(',');
  const isExcluded = [...LOOPBACK, ...exceptions].some((entry) =>
    matchesNoProxyEntry(entry.trim(), host, address),
  );
  if (isExcluded) return undefined;
  return proxy.includes('://') ? proxy : `http://${proxy}`;
}

function matchesNoProxyEntry(entry: string, host: string, address: string): boolean {
  if (entry === '*' || entry === host || entry === address) return true;
  if (!entry) return false;
  const family = isIP(host);
  if (!family) {
    const suffix = `.${entry.replace(/^\*?\./, '')}`;
    return host.endsWith(suffix) || address.endsWith(suffix);
  }
  const [network = '', bits = ''] = entry.split('/');
  if (isIP(network) !== family || !/^\d+$/.test(bits) || +bits > (family === 4 ? 32 : 128)) return false;
  const type = family === 4 ? 'ipv4' : 'ipv6';
  const subnet = new BlockList();
  subnet.addSubnet(network, +bits, type);
  return subnet.check(host, type);
}
