import { readFile } from 'node:fs/promises';
import { createSecureContext } from 'node:tls';
import { isLoopback, getErrorMessage, UserError } from '#model';
import { readIssuers, type OidcIssuer } from './oidc-settings.js';

const DEFAULT_REQUESTS_PER_SECOND = 500;

export interface AccessOptions {
  /** PEM files. */
  tlsCert?: string;
  tlsKey?: string;
  /** Allows a non-loopback address without TLS, for use behind a TLS-terminating proxy. */
  insecureHttp?: boolean;
  /** The path of the file that lists OIDC issuers and their rules. */
  oidc?: string;
}

export interface Certificate {
  cert: string;
  key: string;
}

export interface AccessSettings {
  /** `read` returns the current content of the files. */
  tls?: { initial: Certificate; read(): Promise<Certificate> };
  issuers: OidcIssuer[];
  /** Requests per second for each caller. */
  rate: number;
  trustedProxies?: string;
}

/** `options` take precedence over environment variables. */
export async function readAccessSettings(host: string, options: AccessOptions): Promise<AccessSettings> {
  const { env } = process;
  const {
    tlsCert = env.FLEETSTEP_TLS_CERT,
    tlsKey = env.FLEETSTEP_TLS_KEY,
    insecureHttp = env.FLEETSTEP_INSECURE_HTTP === 'true',
    oidc = env.FLEETSTEP_OIDC,
  } = options;
  if (!tlsCert !== !tlsKey) throw new UserError('invalid', 'Give both --tls-cert and --tls-key, or neither.');
  if (!tlsCert && !insecureHttp && !isLoopback(host)) {
    throw new UserError(
      'invalid',
      `On "${host}" tokens and kubeconfigs would cross the network unencrypted. Give --tls-cert and --tls-key, or --insecure-http if a proxy in front of the hub terminates TLS.`,
    );
  }
  const read = tlsCert && tlsKey ? () => readCertificate(tlsCert, tlsKey) : undefined;
  return {
    tls: read && { initial: await read(), read },
    issuers: oidc ? await readIssuers(oidc) : [],
    rate: parseRateLimit(env.FLEETSTEP_RATE_LIMIT?.trim()),
    trustedProxies: env.FLEETSTEP_TRUSTED_PROXIES?.trim() || undefined,
  };
}

async function readCertificate(certFile: string, keyFile: string): Promise<Certificate> {
  try {
    const pair = { cert: await readFile(certFile, 'utf8'), key: await readFile(keyFile, 'utf8') };
    if (!pair.cert || !pair.key) throw new Error('a file is empty');
    createSecureContext(pair);
    return pair;
  } catch (error) {
    throw new UserError(
      'invalid',
      `${certFile} and ${keyFile} cannot be used for TLS (${getErrorMessage(error)}). Give a PEM certificate, and its key with no passphrase.`,
    );
  }
}

function parseRateLimit(text: string | undefined): number {
  if (!text) return DEFAULT_REQUESTS_PER_SECOND;
  if (/^[1-9]\d{0,6}$/.test(text)) return Number(text);
  throw new UserError(
    'invalid',
    `FLEETSTEP_RATE_LIMIT is "${text}". Set it to a number of requests per second, such as 500.`,
  );
}
