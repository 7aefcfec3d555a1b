import { z } from 'zod';
import type { PrometheusCheck } from '#model';
import { CheckEvaluationError, type CheckContext, type CheckFailureReason } from './context.js';
import { fillPromQl, createPlaceholderResolver } from './placeholders.js';
import { sendCheckRequest, buildRequestTarget } from './http-request.js';

const sampleSchema = z
  .tuple([z.number(), z.string()])
  .transform(([, value]) => Number(value.replace('Inf', 'Infinity')));
const valuesSchema = z.union([
  z.object({ resultType: z.literal('scalar'), result: sampleSchema }).transform(({ result }) => [result]),
  z
    .object({ resultType: z.literal('vector'), result: z.array(z.object({ value: sampleSchema })) })
    .transform(({ result }) => result.map(({ value }) => value)),
]);
const responseSchema = z.object({
  status: z.enum(['success', 'error']),
  data: z.unknown().optional(),
  error: z.string().optional(),
  warnings: z.array(z.string()).nullish(),
});

export async function queryPrometheus(
  check: PrometheusCheck,
  context: CheckContext,
): Promise<CheckFailureReason> {
  const values = createPlaceholderResolver(context);
  const target = buildRequestTarget(check, values);
  target.url.pathname = target.url.pathname.replace(/(\/api\/v1(\/query)?)?\/?$/, '/api/v1/query');
  target.url.searchParams.set('query', fillPromQl(check.query, values));
  const { status, body } = await sendCheckRequest(target, {
    ca: check.ca,
    signal: context.signal,
    readBody: true,
  });
  return checkBounds(check, readSamples(status, body));
}

/** The server's error text is not included in errors, because it may quote variables from the query. */
function readSamples(status: number, body: string): number[] {
  const response = parseResponse(body);
  if (response?.status !== 'success' || status !== 200) {
    const position = response?.error?.match(/(\d+:\d+): parse error/)?.[1];
    if (position) throw new CheckEvaluationError(`the query does not parse, at ${position}`);
    const cause = response
      ? 'Prometheus could not run the query'
      : 'the response is not from a Prometheus API';
    throw new CheckEvaluationError(`${cause} (HTTP ${status})`, status >= 500 || status === 429);
  }
  // Prometheus 2 lists informational annotations among the warnings.
  if (response.warnings?.some((warning) => !warning.startsWith('PromQL info'))) {
    throw new CheckEvaluationError(
      'Prometheus warns that the result may be incomplete; run the query to see why',
      true,
    );
  }
  const samples = valuesSchema.safeParse(response.data).data;
  if (samples) return samples;
  throw new CheckEvaluationError('the query must return a number or an instant vector of numbers');
}

function parseResponse(body: string): z.infer<typeof responseSchema> | undefined {
  try {
    return responseSchema.parse(JSON.parse(body));
  } catch {
    return undefined;
  }
}

function checkBounds(
  { min = -Infinity, max = Infinity, allowEmpty }: PrometheusCheck,
  samples: number[],
): CheckFailureReason {
  if (samples.length === 0 && !allowEmpty) {
    throw new CheckEvaluationError('the query returned no data; set allowEmpty to accept an empty result');
  }
  const outOfRange = samples.find((value) => value < min || value > max);
  if (outOfRange !== undefined) {
    return `the query returned ${outOfRange}, ${outOfRange < min ? `below the min of ${min}` : `above the max of ${max}`}`;
  }
  if (samples.some(Number.isNaN))
    throw new CheckEvaluationError('the query returned NaN, as a ratio of 0 to 0 does');
  return undefined;
}
