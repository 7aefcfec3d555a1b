import type { ApiRequest, ApiTransport } from './transport.js';
import type { ProxiedRequest, ProxiedResponse } from './types.js';

/** Proxies a subprocess's request unchanged, with this client's credential. */
export function forwardRequest(
  transport: ApiTransport,
  { body, contentType, ...request }: ProxiedRequest & Pick<ApiRequest, 'method' | 'guard'>,
  consume: (response: ProxiedResponse) => Promise<void>,
): Promise<void> {
  return transport.send(
    { ...request, raw: body && contentType ? { body, contentType } : undefined },
    consume,
  );
}
