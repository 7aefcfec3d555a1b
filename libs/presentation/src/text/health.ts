import type { Condition, ProductSummary, VersionView } from '#model';
import { summarizeConditions } from '#model/core';

const HEALTH_LABELS: Record<ProductSummary['health'], string> = {
  unreachable: 'Unknown',
  degraded: 'Degraded',
  progressing: 'Progressing',
  healthy: 'Available',
  absent: 'Not installed',
};

export function formatHealth(conditions: Condition[]): string {
  return HEALTH_LABELS[summarizeConditions(conditions)];
}

export function isAbsent({ conditions }: VersionView): boolean {
  return summarizeConditions(conditions) === 'absent';
}
