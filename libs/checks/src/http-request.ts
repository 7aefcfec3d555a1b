import { BlockedUrlError, parseUrl, probeUrl, type ProbeOptions, type RequestTarget } from '#http';
import type { HttpCheck } from '#model';
import { CheckEvaluationError } from './context.js';
import { fillHeader, fillUrl, type PlaceholderResolver } from './placeholders.js';

const MAX_BODY_MIB = 4;

export type HttpEndpoint = Pick<HttpCheck, 'url' | 'headers' | 'ca'>;

export function buildRequestTarget(
  { url, headers = {} }: HttpEndpoint,
  values: PlaceholderResolver,
): RequestTarget {
  const filled = Object.entries(headers).map(([name, value]) => [name, fillHeader(value, values)]);
  return { url: parseUrl(fillUrl(url, values)), headers: Object.fromEntries(filled) };
}

export function sendCheckRequest(
  target: RequestTarget,
  options: Omit<ProbeOptions, 'maxBodyBytes'>,
): ReturnType<typeof probeUrl> {
  return probeUrl(target, { ...options, maxBodyBytes: MAX_BODY_MIB * 2 ** 20 }).catch(
    (error: NodeJS.ErrnoException) => {
      throw error instanceof BlockedUrlError ? error : toEvaluationError(error);
    },
  );
}

/** Uses only the error code: the message may contain a host name that came from a variable. */
function toEvaluationError({ code, name }: NodeJS.ErrnoException): CheckEvaluationError {
  if (code === 'UND_ERR_RES_EXCEEDED_MAX_SIZE')
    return new CheckEvaluationError(`the response is over ${MAX_BODY_MIB} MiB`);
  if (/SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)/.test(String(code))) {
    return new CheckEvaluationError(
      `the server's certificate is not trusted (${code}); set ca to its CA certificate`,
    );
  }
  return new CheckEvaluationError(`the request failed (${code ?? name})`, true);
}
