import { useMemo, useSyncExternalStore } from 'react';

type Params = Record<string, string | string[] | undefined>;

/** Browsers rate-limit `history.replaceState`, and a filter changes on every keystroke. */
const URL_DEBOUNCE_MS = 150;

const listeners = new Set<() => void>();
/** The current route, until it is written to the URL. */
let pendingHash: string | undefined;
let timer: ReturnType<typeof setTimeout> | undefined;

function notifyListeners(): void {
  for (const listener of listeners) listener();
}

function subscribe(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

addEventListener('hashchange', () => {
  clearTimeout(timer);
  pendingHash = undefined;
  notifyListeners();
});

function getCurrentHash(): string {
  return pendingHash ?? location.hash;
}

function parseHash(hash: string): { path: string; params: URLSearchParams } {
  const [, path, query] = /^#?([^?]*)(.*)$/s.exec(hash) ?? [];
  return { path: path || '/', params: new URLSearchParams(query) };
}

/** All page state is in the URL fragment, so every view is linkable and none appears in the hub's log. */
export function useRoute(): ReturnType<typeof parseHash> {
  const hash = useSyncExternalStore(subscribe, getCurrentHash);
  return useMemo(() => parseHash(hash), [hash]);
}

export function buildHref(path: string, changes: Params = {}, params = new URLSearchParams()): string {
  for (const [name, value] of Object.entries(changes)) {
    params.delete(name);
    for (const item of Array.isArray(value) ? value : value ? [value] : []) params.append(name, item);
  }
  return `#${path}${params.size > 0 ? `?${params}` : ''}`;
}

export function buildRolloutHref(name: string): string {
  return buildHref(`/rollouts/${name}`);
}

/** Changes the page's parameters, without a new entry in the history. */
export function updateParams(changes: Params): void {
  const { path, params } = parseHash(getCurrentHash());
  pendingHash = buildHref(path, changes, params);
  clearTimeout(timer);
  timer = setTimeout(() => {
    history.replaceState(null, '', pendingHash);
    pendingHash = undefined;
  }, URL_DEBOUNCE_MS);
  notifyListeners();
}
