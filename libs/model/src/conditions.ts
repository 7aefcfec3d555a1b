import type { Condition } from './api/fleet.js';
import type { ProductSummary } from './api/overview.js';

/** Reduces a part's conditions to one health value. An installed, readable part always has one true condition. */
export function summarizeConditions(conditions: Condition[]): ProductSummary['health'] {
  const isConditionTrue = (type: Condition['type']): boolean =>
    conditions.some((condition) => condition.type === type && condition.status === 'True');
  if (conditions.some(({ status }) => status === 'Unknown')) return 'unreachable';
  if (isConditionTrue('Degraded')) return 'degraded';
  if (isConditionTrue('Progressing')) return 'progressing';
  return isConditionTrue('Available') ? 'healthy' : 'absent';
}
