import { randomBytes } from 'node:crypto';
import { parse } from 'yaml';
import {
  API_VERSION,
  generateResourceName,
  hasCheckedNoCluster,
  parseDuration,
  planRequestSchema,
  UserError,
} from '#model';
import type { Plan, Rollout, RolloutSpec, RolloutStatus } from '#model';
import { redactLiveValues } from '#notifications';
import type { Store } from '#store';
import {
  ROLLOUT_FLAG_NAMES,
  renderPlan,
  renderRefusals,
  buildRolloutSpec,
  type SpecFlags,
} from '#presentation';
import type { CommandContext } from '../command-context.js';
import type { ChatResponse } from '../response.js';
import { validateArguments, validateName } from './validate-arguments.js';

const INITIAL_WAIT_MS = 3000;
const POLL_TIMEOUT_MS = 20_000;
/** Slack accepts a response for 30 minutes after the command. */
const PLANNING_TIMEOUT_MS = parseDuration('25m');
const CONFIRMATION_TTL_MS = parseDuration('1h');
const ORIGIN_TTL_MS = parseDuration('30d');

/** A plan that was shown, and the rollout that would run it. */
interface PendingConfirmation {
  rollout: Rollout;
  plan: string;
}

export async function handlePlan(
  context: CommandContext,
  product: string | undefined,
  flags: SpecFlags,
): Promise<ChatResponse> {
  return buildPlanResponse(await createPlan(context, parseSpec(product, flags)));
}

export async function handleUpgrade(
  context: CommandContext,
  product: string | undefined,
  flags: SpecFlags & { name?: string },
): Promise<ChatResponse> {
  const spec = parseSpec(product, flags);
  const explicitName = flags.name === undefined ? undefined : validateName(flags.name);
  const createdPlan = await createPlan(context, spec);
  if (createdPlan.phase === 'Refused' || createdPlan.steps.length + createdPlan.deferred.length === 0)
    return buildPlanResponse(createdPlan);
  const name = explicitName ?? generateResourceName(createdPlan.product, createdPlan.target);
  const confirmation: PendingConfirmation = {
    rollout: { apiVersion: API_VERSION, kind: 'Rollout', metadata: { name }, spec },
    plan: createdPlan.id,
  };
  const code = randomBytes(5).toString('hex');
  await context.store.records.pendingChatConfirmations.put(
    buildConfirmationId(context, code),
    confirmation,
    CONFIRMATION_TTL_MS,
  );
  return { ...buildPlanResponse(createdPlan), button: { label: 'Run this plan', command: `run ${code}` } };
}

/** The pending confirmation contains the rollout's name, so running it twice starts only one rollout. */
export async function handleRun(context: CommandContext, code: string): Promise<ChatResponse> {
  const { session, store } = context;
  const confirmation = await store.records.pendingChatConfirmations.get<PendingConfirmation>(
    buildConfirmationId(context, code),
  );
  if (!confirmation) {
    throw new UserError(
      'not-found',
      'You have no plan with that code. A code is valid for an hour, and only for the user who requested the plan: use "/fleetstep upgrade" again.',
    );
  }
  const { via, from } = session.authorizer.caller;
  if (via === 'slack' && from) await store.records.chatOrigins.put(confirmation.plan, from, ORIGIN_TTL_MS);
  const { result } = await session.rollouts.create(confirmation.rollout, confirmation.plan);
  const { name } = confirmation.rollout.metadata;
  if (result === 'unchanged')
    return { title: `Rollout ${name} was started before; nothing new starts.`, replacesOriginal: true };
  const { blocked = [], phase, reason = '' } = (await waitUntilPlanChecked(context, name)) ?? {};
  if (phase === 'Refused') {
    const lines = blocked.length > 0 ? renderRefusals(blocked, 'Blocked:', false) : [reason];
    return { title: `Rollout ${name} is refused. Nothing was written.`, lines, replacesOriginal: true };
  }
  return {
    title: `Started rollout ${name}.`,
    lines: [`/fleetstep status ${name}`],
    isPublic: true,
    replacesOriginal: true,
  };
}

/** A stored plan is checked again when it starts. Undefined if that takes longer than `POLL_TIMEOUT_MS`. */
async function waitUntilPlanChecked(
  { session }: CommandContext,
  name: string,
): Promise<RolloutStatus | undefined> {
  for await (const { status } of await session.rollouts.watch(name, AbortSignal.timeout(POLL_TIMEOUT_MS))) {
    if (status.phase !== 'Planning') return status;
  }
  return undefined;
}

/** The Slack channel from which this plan was run, if any. */
export function getOriginChannel(store: Store, planId: string): Promise<string | undefined> {
  return store.records.chatOrigins.get(planId);
}

function buildConfirmationId({ session }: CommandContext, code: string): string {
  return `${session.authorizer.caller.name.replace(':', '/')}/${encodeURIComponent(code)}`;
}

function parseSpec(product: string | undefined, flags: SpecFlags): RolloutSpec {
  const spec = buildRolloutSpec(product, flags, parseEntries);
  return validateArguments(planRequestSchema, { spec }, ROLLOUT_FLAG_NAMES).spec;
}

/** Malformed YAML yields no entry, which `buildRolloutSpec` rejects. */
function parseEntries(_field: string, text: string): unknown[] {
  try {
    return [parse(text, { schema: 'failsafe', logLevel: 'error' }) as unknown].flat();
  } catch {
    return [];
  }
}

async function createPlan(
  { session: { rollouts }, postProgress }: CommandContext,
  spec: RolloutSpec,
): Promise<Plan> {
  const deadline = Date.now() + PLANNING_TIMEOUT_MS;
  let createdPlan = await rollouts.createPlan({ spec }, INITIAL_WAIT_MS);
  if (createdPlan.phase === 'Planning')
    await postProgress({ title: 'Reading and checking the clusters. The plan follows.' });
  while (createdPlan.phase === 'Planning' && Date.now() < deadline)
    createdPlan = await rollouts.getPlan(createdPlan.id, POLL_TIMEOUT_MS);
  if (createdPlan.phase === 'Planning') {
    throw new UserError(
      'unavailable',
      'Planning did not finish within 25m, the limit for chat. Check that a worker runs, or use the command line.',
    );
  }
  createdPlan = redactLiveValues(createdPlan);
  if (createdPlan.phase === 'Failed')
    throw new UserError('unavailable', `Planning failed, and nothing was written. ${createdPlan.error}`);
  return createdPlan;
}

function buildPlanResponse(createdPlan: Plan): ChatResponse {
  const summary = hasCheckedNoCluster(createdPlan) ? 'No cluster could be checked.' : 'The plan is ready.';
  const title =
    createdPlan.phase === 'Refused' ? 'The plan is refused.' : `${summary} Nothing has been written.`;
  return { title, lines: renderPlan(createdPlan, { wide: false, now: Date.now() }) };
}
