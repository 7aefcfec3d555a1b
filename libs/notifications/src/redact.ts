import { redactFields } from '#model';

/** The rest is the admission rule's message, which can quote any field of a live object. */
const ADMISSION_MESSAGE = /(denied (?:the )?request):[^]*/;

/**
 * A copy of a plan or a status that may be shown to everyone in a channel, or sent to another system:
 * redacted, and without diffs, a failure's events and log lines, and admission messages.
 */
export function redactLiveValues<Value>(value: Value): Value {
  const text = JSON.stringify(value, (key, field: unknown) => {
    if (key === 'detail' || key === 'diffs') return undefined;
    return typeof field === 'string'
      ? field.replace(ADMISSION_MESSAGE, '$1 (the command line shows the rest).')
      : field;
  });
  return redactFields(JSON.parse(text) as Value);
}
