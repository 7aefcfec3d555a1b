import type { Server } from 'node:net';
import type { Server as SecureServer } from 'node:tls';
import type { Logger } from 'pino';
import type { AccessSettings } from './settings.js';

const RELOAD_INTERVAL_MS = 5000;

/** Reloads the certificate without a restart. A partially written pair is retried at the next interval. */
export function watchCertificate(
  server: Server,
  tls: Required<AccessSettings>['tls'],
  log: Logger,
): () => void {
  let currentCert = tls.initial.cert;
  let lastError = '';
  const timer = setInterval(async () => {
    try {
      const pair = await tls.read();
      if (pair.cert !== currentCert) (server as SecureServer).setSecureContext(pair);
      currentCert = pair.cert;
      lastError = '';
    } catch (error) {
      if (String(error) !== lastError)
        log.warn({ err: error }, 'Failed to reload the TLS certificate; keeping the current one');
      lastError = String(error);
    }
  }, RELOAD_INTERVAL_MS);
  return () => clearInterval(timer);
}
