import { UserError } from '#model/core';
import { resolveDataDirectory } from '../data-directory.js';
import { writeLines } from '../output.js';

interface HubOptions {
  data?: string;
  host?: string;
  port?: string;
  redis?: string;
  worker: boolean;
  tlsCert?: string;
  tlsKey?: string;
  insecureHttp?: boolean;
  oidc?: string;
}

export async function serveHub({ host, redis, worker, ...options }: HubOptions): Promise<void> {
  const port = parsePortFlag(options.port);
  const data = resolveDataDirectory(options.data);
  const stopped = waitForStopSignal();
  const { runHub } = await import('#hub');
  const running = await runHub({ ...options, data, host, port, redis, worker });
  writeLines(process.stdout, [
    `The hub is listening on ${running.url}`,
    `Its admin token is in ${running.tokenFile}`,
    data === resolveDataDirectory()
      ? 'In another terminal, start with: fleetstep cluster add NAME --kubeconfig FILE'
      : `To use it from another terminal, set FLEETSTEP_DATA to ${data}`,
    // A URL from --redis is not printed, because it may contain a password.
    ...(worker || redis ? [] : [`Nothing runs until you start: fleetstep worker --redis ${running.redis}`]),
  ]);
  await stopped;
  await running.stop();
}

export async function worker(options: {
  redis: string;
  data?: string;
  host?: string;
  port?: string;
}): Promise<void> {
  const port = parsePortFlag(options.port);
  const stopped = waitForStopSignal();
  const { runWorker } = await import('#worker');
  const running = await runWorker({ ...options, port, data: resolveDataDirectory(options.data) });
  writeLines(process.stdout, ['The worker is ready.']);
  await stopped;
  await running.stop();
}

export async function rotateKey(options: { data?: string; redis?: string }): Promise<void> {
  const { rotateHubKey } = await import('#hub');
  const { values, keyFile } = await rotateHubKey({ ...options, data: resolveDataDirectory(options.data) });
  writeLines(process.stdout, [
    `${values} values are encrypted with the new key.`,
    keyFile
      ? `It is in ${keyFile}. Copy it to any other hubs and workers, and start them all again.`
      : 'Set FLEETSTEP_KEY to it for every hub and worker, and start them again.',
  ]);
}

function parsePortFlag(text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  if (/^\d+$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new UserError('invalid', '--port must be a number from 0 to 65535.');
}

/** Call before startup, so that an early signal still stops the embedded Redis. A second signal kills. */
function waitForStopSignal(): Promise<void> {
  const signals = ['SIGINT', 'SIGTERM', 'SIGHUP'];
  return new Promise((resolve) => {
    const stop = (): void => {
      for (const signal of signals) process.off(signal, stop);
      resolve();
    };
    for (const signal of signals) process.on(signal, stop);
  });
}
