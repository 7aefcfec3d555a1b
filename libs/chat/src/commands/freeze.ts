import { buildFreezeWindow, UserError, windowSchema } from '#model';
import {
  createFreezeNameError,
  toFlagError,
  requireFreeze,
  parseSelectorFlags,
  type SelectorOptions,
} from '#presentation';
import type { CommandContext } from '../command-context.js';
import type { ChatResponse } from '../response.js';
import { validateArguments, validateName } from './validate-arguments.js';

export async function handleFreeze(
  { session }: CommandContext,
  name: string,
  flags: SelectorOptions & { reason?: string; allowEmpty?: true },
): Promise<ChatResponse> {
  const labelSelector = parseSelectorFlags(flags);
  const window = buildFreezeWindow(validateName(name), labelSelector, flags.reason, flags.allowEmpty);
  await session.windows
    .create(validateArguments(windowSchema, window, { clusterSelector: '-l' }))
    .catch((error: unknown) => {
      if (!(error instanceof UserError && error.kind === 'conflict'))
        throw toFlagError(error, { clusterSelector: '-l' });
      throw createFreezeNameError(name);
    });
  const scope = session.authorizer.narrowSelector(labelSelector);
  const { items } = await session.clusters.list({ limit: 1, labelSelector });
  return {
    title: `Freeze ${name} is on.`,
    lines: [
      `No hop starts on ${scope ? `the clusters with ${scope}` : 'any cluster'}; running hops finish.`,
      ...(items.length === 0 ? ['No cluster matches, so it blocks nothing yet.'] : []),
      ...(flags.reason ? [`Reason: ${flags.reason}`] : []),
      `To lift it: /fleetstep unfreeze ${name}`,
    ],
    isPublic: true,
  };
}

export async function handleUnfreeze({ session }: CommandContext, name: string): Promise<ChatResponse> {
  requireFreeze(await session.windows.get(validateName(name)));
  await session.windows.delete(name);
  return { title: `Freeze ${name} is lifted.`, isPublic: true };
}
