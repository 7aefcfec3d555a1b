import type { ReactNode } from 'react';

const STORAGE_KEY = 'fleetstep.theme';

export function restoreTheme(): void {
  document.documentElement.dataset.theme = localStorage.getItem(STORAGE_KEY) ?? 'system';
}

/** Switches between the system's theme and its opposite. */
function switchTheme(): void {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  if ((localStorage.getItem(STORAGE_KEY) ?? system) === system)
    localStorage.setItem(STORAGE_KEY, system === 'dark' ? 'light' : 'dark');
  else localStorage.removeItem(STORAGE_KEY);
  restoreTheme();
}

export function ThemeSwitch(): ReactNode {
  return (
    <button className="plain" aria-label="Switch between light and dark" onClick={switchTheme}>
      <svg viewBox="0 0 16 16" width="16" height="16" aria-hidden>
        <circle cx="8" cy="8" r="6.5" fill="none" stroke="currentColor" strokeWidth="1.5" />
        <path d="M8 1.5a6.5 6.5 0 0 1 0 13z" fill="currentColor" />
      </svg>
    </button>
  );
}
