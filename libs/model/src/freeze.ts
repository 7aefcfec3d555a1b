import type { Window } from './resources/window.js';

export function buildFreezeWindow(
  name: string,
  clusterSelector?: string,
  reason?: string,
  allowEmpty?: true,
): Window {
  return {
    apiVersion: 'fleetstep/v1',
    kind: 'Window',
    metadata: { name },
    spec: { freeze: true, clusterSelector, reason, allowEmpty },
  };
}
