import { Option, type Command } from 'commander';

// A separate entry point, so that the CLI's --help loads nothing else.

export function collectValues(value: string, previous: string[] = []): string[] {
  return [...previous, value];
}

export function createSelectorOption(resourceName = 'clusters'): Option {
  return new Option('-l, --selector <selector>', `only the ${resourceName} with these labels`).argParser(
    collectValues,
  );
}

export function createAllowEmptyOption(): Option {
  return new Option('--allow-empty', 'freeze even though no cluster matches the selector yet');
}

/** One flag for each field of a Rollout's spec. */
export function addSpecOptions(command: Command): Command {
  return command
    .argument('[product]', 'a Product that was applied')
    .option('--to <version>', 'a minor such as 1.15, an exact version, or latest')
    .addOption(createSelectorOption())
    .option('--from <range>', 'only the clusters that run a version in this range, such as 1.14.x')
    .optionsGroup('Order and concurrency:')
    .option(
      '--stage <name:selector>',
      'a stage, in order; repeat it (soaks and approvals need -f)',
      collectValues,
    )
    .option('--concurrency <n>', 'concurrent clusters: a count, or a percentage such as 20% (default: 10)')
    .option('--no-canary', 'do not verify each release on one cluster first')
    .option('--hop-timeout <duration>', 'time for a hop to become healthy (default: 10m)')
    .option('--max-failures <n>', 'failed clusters tolerated before nothing new starts (default: 0)')
    .option('--on-failure <action>', 'rollback or halt (default: rollback)')
    .optionsGroup('Overriding a refusal:')
    .option('--install', 'install the target on clusters without the product')
    .option('--skip-blocked', 'skip blocked clusters, and upgrade the rest')
    .option('--allow-unhealthy', 'also upgrade clusters that are already unhealthy')
    .option('--assume-version <version>', 'for clusters whose version cannot be detected')
    .option(
      '--ignore-skew <clusters>',
      'federation members exempt from skew limits, comma-separated',
      collectValues,
    )
    .option('--prefer <side>', 'release or local: resolves every conflict that --resolve does not')
    .option(
      '--resolve <entry>',
      'resolves one conflict: the entry as the plan prints it; repeat it',
      collectValues,
    )
    .option(
      '--accept <entry>',
      'accepts one risk: the entry as the refusal prints it; repeat it',
      collectValues,
    )
    .option('--allow-empty <stages>', 'stages that may have no cluster, comma-separated', collectValues)
    .optionsGroup('Options:');
}
