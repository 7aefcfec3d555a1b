import type { Metadata, RolloutSpec } from '#model';
import { buildRolloutSpec, type EntryParser, type SpecFlags } from '#presentation';

export interface RolloutFlags extends SpecFlags {
  filename?: string;
}

/**
 * Overrides the file, if any, with `flags`. The hub validates the values, so the schemas need not be loaded
 * here.
 */
export async function buildRolloutFromFlags(
  product: string | undefined,
  flags: RolloutFlags,
): Promise<{ metadata?: Metadata; spec: RolloutSpec }> {
  const file =
    flags.filename === undefined
      ? undefined
      : await (await import('./files/rollout.js')).readRollout(flags.filename);
  // The YAML parser is loaded only if a flag needs it.
  const yaml = (flags.resolve ?? flags.accept) && (await import('./files/yaml.js'));
  // Each flag is YAML, as in a file: one entry, or a list of them.
  const parseEntries: EntryParser = (field, text) =>
    (yaml?.parseYaml(`--${field}`, text) ?? [])
      .flatMap((source) => source.entries(field) ?? [source])
      .map((source) => source.read({}));
  return { metadata: file?.metadata, spec: buildRolloutSpec(product, flags, parseEntries, file?.spec) };
}
