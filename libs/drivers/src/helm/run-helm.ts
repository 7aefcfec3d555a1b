import { existsSync } from 'node:fs';
import { mkdir, mkdtempDisposable, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { formatDuration, LIMITS, RefusalError } from '#model';
import { stringifyJson } from '#objects';
import { runSubprocess, SubprocessError } from '#runtime/subprocess';
import type { Chart } from './chart.js';
import type { ReleaseName } from './manifest.js';
import { type ProxyHandler, startApiProxy } from './api-proxy.js';
import type { HelmValues } from './release-storage.js';

export interface HelmCommand {
  command: 'template' | 'install' | 'upgrade' | 'rollback' | 'uninstall';
  release: ReleaseName;
  flags: string[];
  chart?: Chart;
  values?: HelmValues;
  /** Handles Helm's requests to the cluster. */
  cluster: ProxyHandler;
  timeoutMs: number;
  signal?: AbortSignal;
}

/** Helm exited with an error. The message may quote values. */
export class HelmError extends Error {}

/** Runs Helm without the worker's environment, home directory, plugins, repositories or credentials. */
export async function runHelm(invocation: HelmCommand): Promise<string> {
  const { command, release, chart } = invocation;
  const executable = await findHelm();
  await using directory = await mkdtempDisposable(join(tmpdir(), 'fleetstep-helm-'));
  const home = directory.path;
  for (const [path, content] of chart?.files ?? []) {
    await mkdir(dirname(join(home, 'chart', path)), { recursive: true });
    await writeFile(join(home, 'chart', path), content);
  }
  const args = [command, release.name, ...(chart ? ['./chart', '--values=-', ...getSchemaFlags(chart)] : [])];
  return await runWithProxy(
    executable,
    [...args, `--namespace=${release.namespace}`, ...invocation.flags],
    home,
    invocation,
  );
}

async function runWithProxy(
  executable: string,
  args: string[],
  home: string,
  invocation: HelmCommand,
): Promise<string> {
  const proxy = await startApiProxy(invocation.cluster, invocation.signal);
  const { origin, url, signal } = proxy;
  try {
    const stdout = await runSubprocess(executable, args, {
      cwd: home,
      env: {
        HOME: home,
        HELM_NO_PLUGINS: '1',
        HELM_KUBEAPISERVER: url,
        // The API server's own flow control is the limit.
        HELM_BURST_LIMIT: '1000',
        HELM_QPS: '1000',
        // The API proxy rejects forward-proxy requests, so any other request fails.
        HTTP_PROXY: origin,
        HTTPS_PROXY: origin,
      },
      input: toYaml(invocation.values ?? {}),
      timeoutMs: invocation.timeoutMs,
      maxOutputBytes: LIMITS.releaseBytes,
      signal,
    });
    return stdout.toString();
  } catch (error) {
    if (!(error instanceof SubprocessError)) throw error;
    throw new HelmError(describeSubprocessError(error, invocation).replaceAll(url, ''));
  } finally {
    await proxy.close();
  }
}

/** JSON is valid YAML once the characters that YAML forbids or treats as line breaks are escaped. */
function toYaml(values: HelmValues): string {
  return stringifyJson(values).replace(
    /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** Helm would load any URL or file that a schema's `$ref` names. */
function getSchemaFlags({ files }: Chart): string[] {
  const hasExternalRef = [...files].some(
    ([path, content]) => path.endsWith('values.schema.json') && /"\$ref"\s*:\s*"(?!#)/.test(String(content)),
  );
  return hasExternalRef ? ['--skip-schema-validation'] : [];
}

function describeSubprocessError(
  { reason, code, stderr }: SubprocessError,
  { timeoutMs }: HelmCommand,
): string {
  if (reason === 'output-limit') return `it wrote more than ${LIMITS.releaseBytes / 2 ** 20} MiB`;
  if (reason === 'timeout') return `it timed out after ${formatDuration(timeoutMs)}`;
  const message = /^Error: (?:\w+ FAILED: )?([^]*)/m.exec(stderr)?.[1]?.replace(/Use --debug flag.*/, '');
  return message?.replace(/\s+/g, ' ').trim().slice(0, 2000) || `it exited with ${code}`;
}

let cached: { path: string | undefined; program: Promise<string> } | undefined;

export function findHelm(): Promise<string> {
  if (!cached || cached.path !== process.env.PATH) {
    cached = { path: process.env.PATH, program: locateHelm() };
    cached.program.catch(() => (cached = undefined));
  }
  return cached.program;
}

async function locateHelm(): Promise<string> {
  const throwRefusal = (cause: string): never => {
    const message = `This part is a Helm chart, and ${cause}. Install Helm 4 where the hub and its workers run.`;
    throw new RefusalError({ code: 'missing-dependency', message });
  };
  const candidates = (process.env.PATH ?? '')
    .split(delimiter)
    .filter(Boolean)
    .map((directory) => resolve(directory, 'helm'));
  const executable =
    candidates.find((path) => existsSync(path)) ?? throwRefusal("helm is not on the worker's PATH");
  const version = await runSubprocess(executable, ['version', '--template={{.Version}}'], {
    env: { HELM_NO_PLUGINS: '1' },
    cwd: tmpdir(),
    timeoutMs: 60_000,
  }).then(String, () => throwRefusal("the worker's helm does not run"));
  return version.startsWith('v4.')
    ? executable
    : throwRefusal(`the worker's helm is ${version.slice(0, 40)}`);
}
