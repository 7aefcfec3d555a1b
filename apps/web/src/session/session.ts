import { createContext, use } from 'react';
import { HubClient } from '#client';
import type { Identity, Permission } from '#model';
import { fetchTransport } from './transport.js';

export interface Session {
  hub: HubClient;
  identity: Identity;
  /** Only for hiding controls: the hub enforces permissions. */
  hasPermission(permission: Permission): boolean;
}

export const SessionContext = createContext<Session | undefined>(undefined);

export function useSession(): Session {
  return use(SessionContext) as Session;
}

/** `onRejected` is called whenever the hub does not accept the token. */
export function createHubClient(token: string, onRejected = (): void => {}): HubClient {
  return new HubClient({
    url: new URL('.', location.href).href,
    token,
    async transport(request) {
      const response = await fetchTransport(request);
      if (response.status === 401) onRejected();
      return response;
    },
  });
}
