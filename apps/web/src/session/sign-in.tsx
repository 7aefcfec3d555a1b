import { useState, type ReactNode } from 'react';
import { HubError } from '#client';
import { getErrorMessage } from '#model/core';
import { CheckboxField, TextField } from '../ui/fields.js';
import { Logo, Notice } from '../ui/indicators.js';
import { beginSignIn, describeFailure, getSignInProviders } from './oidc.js';
import { createHubClient } from './session.js';
import { storeToken } from './token.js';

const TOKEN_REJECTED_MESSAGE = 'The hub does not accept this token. It may be mistyped, expired or revoked.';

export function SignIn(props: { errorMessage?: string; onSignedIn(token: string): void }): ReactNode {
  const [tokenInput, setTokenInput] = useState('');
  const [isPersistent, setIsPersistent] = useState(false);
  const [errorMessage, setErrorMessage] = useState(props.errorMessage);

  async function submitToken(): Promise<void> {
    const token = tokenInput.trim();
    try {
      if (!/^[!-~]+$/.test(token)) return setErrorMessage(TOKEN_REJECTED_MESSAGE);
      await createHubClient(token).getIdentity();
      storeToken(token, isPersistent);
      props.onSignedIn(token);
    } catch (error) {
      setErrorMessage(
        error instanceof HubError && error.status === 401 ? TOKEN_REJECTED_MESSAGE : getErrorMessage(error),
      );
    }
  }

  return (
    <main className="sign-in">
      <title>Sign in · fleetstep</title>
      <form
        className="card stack"
        onSubmit={(event) => {
          event.preventDefault();
          void submitToken();
        }}
      >
        <h1 className="brand">
          <Logo /> Sign in to fleetstep
        </h1>
        {errorMessage && <Notice tone="bad">{errorMessage}</Notice>}
        {getSignInProviders().map((provider) => (
          <button
            key={provider.issuer + provider.clientId}
            type="button"
            onClick={() =>
              beginSignIn(provider, isPersistent).catch((error) => setErrorMessage(describeFailure(error)))
            }
          >
            Continue with {provider.label}
          </button>
        ))}
        <TextField
          label="Token"
          type="password"
          required
          autoFocus
          value={tokenInput}
          onChange={setTokenInput}
        />
        <CheckboxField
          label="Stay signed in on this device"
          checked={isPersistent}
          onChange={setIsPersistent}
        />
        <button className="primary">Sign in</button>
        <p className="quiet small">
          The first token is in <code>admin.token</code>, in the hub’s data directory. An admin creates more
          with <code>fleetstep token create</code>.
        </p>
      </form>
    </main>
  );
}
