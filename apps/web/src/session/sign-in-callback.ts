import { describeFailure, finishSignIn } from './oidc.js';
import { storeToken } from './token.js';

/** Completes a sign-in from the URL, and removes its parameters. Returns the error message, if any. */
export async function handleSignInCallback(): Promise<string | undefined> {
  const token = /^#token=([\w.~-]+)$/.exec(location.hash)?.[1];
  if (token) {
    storeToken(token, false);
    history.replaceState(null, '', location.pathname);
  }
  return finishSignIn().then(() => undefined, describeFailure);
}
