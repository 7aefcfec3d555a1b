const STORAGE_KEY = 'fleetstep.token';

export function getStoredToken(): string | undefined {
  return sessionStorage.getItem(STORAGE_KEY) ?? localStorage.getItem(STORAGE_KEY) ?? undefined;
}

/** Stores `token` until the tab closes, or indefinitely if `isPersistent`. */
export function storeToken(token: string, isPersistent: boolean): void {
  clearToken();
  (isPersistent ? localStorage : sessionStorage).setItem(STORAGE_KEY, token);
}

export function clearToken(): void {
  sessionStorage.removeItem(STORAGE_KEY);
  localStorage.removeItem(STORAGE_KEY);
}
