import { getContainers } from '../image.js';
import { type KubeObject, getValueAt } from '../object.js';
import { type CommandLineArgument, COMMAND_LINE, keyCommandLines } from './command-line.js';

interface MergeInputs {
  next: KubeObject;
  base?: KubeObject;
  live?: KubeObject;
  /** `next` without the Product's patches. */
  unpatched?: KubeObject;
}

function parseArguments(tokens: unknown): CommandLineArgument[] {
  const args = Array.isArray(tokens) ? tokens.map(String) : [];
  return keyCommandLines([{ args }]).flatMap((line) => [...line.values()]);
}

/** The tokens that set `flag` in the container `containerName`, joined. Empty if it is not set. */
function getFlagText(object: KubeObject | undefined, containerName: string, flag: string): string {
  const container = object && getContainers(object).find(({ name }) => name === containerName);
  return COMMAND_LINE.flatMap((field) => parseArguments(getValueAt(container, field)))
    .filter((argument) => argument.flag === flag)
    .flatMap(({ tokens }) => tokens)
    .join(' ');
}

/**
 * Removes from the release's objects each of `optInFlags` that is missing from `live` or `base`, so that a merge neither adds
 * it nor conflicts with the user's own value. A flag that both have is merged as usual, and so is removed when the
 * release drops it. A flag that a patch sets is kept.
 */
export function omitOptInFlags<Inputs extends MergeInputs>(
  inputs: Inputs,
  optInFlags: string[] = [],
): Inputs {
  const { base, next, live, unpatched } = inputs;
  if (optInFlags.length === 0 || getContainers(next).length === 0) return inputs;
  const shouldOmit = (containerName: string, flag: string): boolean => {
    const getText = (object?: KubeObject): string => getFlagText(object, containerName, flag);
    return !(getText(live) && getText(base)) && getText(next) === getText(unpatched ?? next);
  };
  const omitFlags = (object: KubeObject): KubeObject => {
    const copy = structuredClone(object);
    for (const container of getContainers(copy)) {
      const omitted = optInFlags.filter((flag) => shouldOmit(container.name, flag));
      for (const field of COMMAND_LINE) {
        const parsed = parseArguments(getValueAt(container, field));
        const kept = parsed.filter(({ flag = '' }) => !omitted.includes(flag));
        if (kept.length < parsed.length)
          Object.assign(container, { [field]: kept.flatMap(({ tokens }) => tokens) });
      }
    }
    return copy;
  };
  return {
    ...inputs,
    next: omitFlags(next),
    base: base && omitFlags(base),
    unpatched: unpatched && omitFlags(unpatched),
  };
}
