import { QueryClient, QueryClientProvider, useQuery } from '@tanstack/react-query';
import { useMemo, useState, type ReactNode } from 'react';
import { HubError, type HubClient } from '#client';
import { createHubClient, SessionContext, type Session } from './session/session.js';
import { SignIn } from './session/sign-in.js';
import { clearToken, getStoredToken } from './session/token.js';
import { Layout } from './layout.js';
import { QueryFallback } from './ui/indicators.js';

const SESSION_ENDED_MESSAGE = 'The hub does not accept your sign-in: it has expired, or was revoked.';

export function App(props: { errorMessage?: string }): ReactNode {
  const [token, setToken] = useState(getStoredToken);
  const [errorMessage, setErrorMessage] = useState(props.errorMessage);
  const signOut = (reason?: string): void => {
    clearToken();
    setToken(undefined);
    setErrorMessage(reason);
  };
  // One cache per sign-in, so that a user never sees the previous user's data.
  const clients = useMemo(() => {
    if (!token) return undefined;
    const retry = (failureCount: number, error: Error): boolean =>
      !(error instanceof HubError) && failureCount < 2;
    // The hub may be reachable while the browser reports that it is offline.
    const networkMode = 'always';
    return {
      hub: createHubClient(token, () => signOut(SESSION_ENDED_MESSAGE)),
      queries: new QueryClient({
        defaultOptions: { queries: { retry, networkMode }, mutations: { networkMode } },
      }),
    };
  }, [token]);

  if (!clients) return <SignIn errorMessage={errorMessage} onSignedIn={setToken} />;
  return (
    <QueryClientProvider client={clients.queries}>
      <SignedIn hub={clients.hub} onSignOut={() => signOut()} />
    </QueryClientProvider>
  );
}

function SignedIn({ hub, onSignOut }: { hub: HubClient; onSignOut(): void }): ReactNode {
  const query = useQuery({ queryKey: ['whoami'], queryFn: () => hub.getIdentity() });
  const identity = query.data;
  const session = useMemo(
    (): Session | undefined =>
      identity && { hub, identity, hasPermission: (permission) => identity.permissions.includes(permission) },
    [hub, identity],
  );
  if (!session) {
    return (
      <main>
        <QueryFallback query={query} />
        {query.error && (
          <div className="row">
            <button onClick={onSignOut}>Sign out</button>
          </div>
        )}
      </main>
    );
  }
  return (
    <SessionContext value={session}>
      <Layout onSignOut={onSignOut} />
    </SessionContext>
  );
}
