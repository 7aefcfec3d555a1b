export {
  BlockedUrlError,
  resolveRedirect,
  resolveAllowedAddresses,
  parseUrl,
  resolveSameHostRedirect,
  type RequestTarget,
} from './address-guard.js';
export {
  type Authorization,
  buildAuthorization,
  createStatusError,
  type GetOptions,
  HttpClient,
  type HttpResponse,
  parseRetryAfter,
  formatUrl,
} from './http-client.js';
export { type ProbeOptions, probeUrl } from './probe.js';
export { WebhookClient } from './webhook-client.js';
