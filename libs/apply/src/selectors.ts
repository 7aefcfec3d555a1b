import { type Labels, parseSelector } from '#model';
import { isRecord, type KubeObject, getRecordsAt, getValueAt } from '#objects';

/** As `key=value`. */
export function listRequiredLabels(selector: unknown): string[] {
  if (!isRecord(selector)) return [];
  const isPlain = Object.values(selector).every((value) => typeof value === 'string');
  return Object.entries((isPlain ? selector : selector.matchLabels) ?? {}).map((label) => label.join('='));
}

/** Formats a label selector, or a Service's label map, as a `labelSelector` query parameter. */
export function formatLabelSelector(selector: unknown): string {
  const expressions = getRecordsAt(selector, 'matchExpressions').map(({ key, operator, values }) => {
    if (operator === 'Exists' || operator === 'DoesNotExist')
      return `${operator === 'Exists' ? '' : '!'}${key}`;
    return `${key} ${String(operator).toLowerCase()} (${String(values)})`;
  });
  return [...listRequiredLabels(selector), ...expressions].join(',');
}

/** An empty or invalid selector matches nothing here, since it identifies no particular workload. */
export function createLabelMatcher(selector: unknown): (labels: Labels | undefined) => boolean {
  const text = formatLabelSelector(selector);
  try {
    return text ? parseSelector(text) : () => false;
  } catch {
    return () => false;
  }
}

export function getPodLabels(workload: KubeObject): Labels | undefined {
  return getValueAt(workload, 'spec', 'template', 'metadata', 'labels') as Labels | undefined;
}
