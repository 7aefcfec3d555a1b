import { createRequire } from 'node:module';
import { Command, Option } from 'commander';
import {
  collectValues,
  createAllowEmptyOption,
  createSelectorOption,
  addSpecOptions,
} from '#presentation/options';
import { addAccessCommands, addImportCommand } from './access.js';
import { addClusterRequestCommands } from './cluster-requests.js';
import { addChatCommands } from './chat.js';
import { addServerCommands } from './server.js';
import { formatExamples, createOutputOption, createLazyAction } from './common-options.js';

// This file, its imports and commander are all that `--help` loads. Each command's code is loaded when it runs.

export function createProgram(): Command {
  const root = new Command('fleetstep')
    .description('Upgrades software across a fleet of Kubernetes clusters: a minor at a time, CRDs first.')
    .showHelpAfterError('Add --help for usage and examples.')
    .exitOverride((error) => {
      if (error.exitCode !== 0) throw error;
    })
    .addHelpText(
      'after',
      `${formatExamples(
        'hub',
        'cluster add eu-1 --kubeconfig ~/.kube/config --label env=prod',
        'apply -f argo-cd.yaml',
        'upgrade argo-cd --to 3.1 -l env=prod',
      )}

The hub is the one that FLEETSTEP_URL and FLEETSTEP_TOKEN name,
else the one of "fleetstep login", else the local one.

Exit codes: 0 done; 1 failed or not permitted; 2 bad usage or input;
3 refused by a check, with nothing written; 4 not finished.`,
    );
  root
    .option('-V, --version', "print fleetstep's version")
    .enablePositionalOptions()
    .on('option:version', () => {
      process.stdout.write(
        `${(createRequire(import.meta.url)('#package') as { version: string }).version}\n`,
      );
      process.exit();
    });
  addUpgradeCommands(root.commandsGroup('Upgrade:'));
  addResourceCommands(root.commandsGroup('Describe the fleet:'));
  addClusterRequestCommands(root.commandsGroup('Inspect clusters:'));
  addAccessCommands(root.commandsGroup('Access:'));
  addChatCommands(root.commandsGroup('Chat and notifications:'));
  addServerCommands(root.commandsGroup('Run fleetstep:'));
  return root.helpCommand(false);
}

function createTimeoutOption(): Option {
  return new Option('--timeout <duration>', 'how long this command waits; the rollout continues');
}

function addPlanOptions(command: Command, ...formats: string[]): Command {
  return addSpecOptions(command)
    .option('-f, --filename <file>', 'a Rollout to start from, or - for standard input; flags override it')
    .option('--diff', 'show what changes in each object, and which local changes are kept')
    .addOption(createOutputOption('wide', ...formats));
}

function addUpgradeCommands(root: Command): void {
  root
    .command('versions')
    .description('show what each cluster runs')
    .argument('[product]')
    .addOption(createSelectorOption())
    .option('--refresh', 'read the clusters again now')
    .addOption(createOutputOption('wide'))
    .addHelpText('after', formatExamples('versions', 'versions argo-cd -l env=prod --refresh'))
    .action(createLazyAction(async () => (await import('../commands/versions.js')).listVersions));
  root
    .command('releases')
    .description("show a product's available versions, oldest first")
    .argument('<product>')
    .option('--export <dir>', 'write them as a directory source, for a site with no network')
    .option('--range <range>', 'with --export: only these versions, as in ">=2.13"')
    .addOption(createOutputOption('wide'))
    .addHelpText(
      'after',
      formatExamples('releases argo-cd', "releases argo-cd --export ./argo-cd --range '>=2.13'"),
    )
    .action(createLazyAction(async () => (await import('../commands/releases.js')).listReleases));
  addPlanOptions(root.command('plan'), 'markdown', 'md')
    .description('check an upgrade and show its steps; writes nothing')
    .addHelpText(
      'after',
      formatExamples(
        'plan argo-cd --to 3.1',
        'plan karmada --to latest -l env=prod --diff',
        'plan -f rollout.yaml -o json',
      ),
    )
    .action(createLazyAction(async () => (await import('../commands/plan.js')).runPlan));
  addPlanOptions(root.command('upgrade'))
    .description('show the plan, ask for confirmation, and run it')
    .option('--name <name>', "the rollout's name (default: generated from the product and target)")
    .option('--digest <digest>', 'run only if the plan has this digest')
    .option('-y, --yes', 'skip the confirmation; required without a terminal')
    .option('--detach', 'return as soon as the rollout has started')
    .addOption(createTimeoutOption())
    .addHelpText(
      'after',
      `${formatExamples(
        'upgrade argo-cd --to 3.1',
        'upgrade argo-cd --to latest --stage staging:env=staging --concurrency 20%',
        'upgrade -f rollout.yaml --yes --timeout 2h',
      )}\n\nCtrl-C leaves the rollout running.`,
    )
    .action(createLazyAction(async () => (await import('../commands/upgrade.js')).runUpgrade));
  addRolloutCommands(root.command('rollout').description('watch, control and report on a rollout'));
  root
    .command('freeze')
    .description('emergency stop: no hop starts until "unfreeze"')
    .argument('<name>', 'a name for the freeze')
    .addOption(createSelectorOption())
    .option('--reason <text>', 'shown in the status of blocked rollouts')
    .addOption(createAllowEmptyOption())
    .addOption(createOutputOption())
    .addHelpText('after', formatExamples('freeze incident-7 -l region=eu --reason "database failover"'))
    .action(createLazyAction(async () => (await import('../commands/freeze.js')).createFreeze));
  root
    .command('unfreeze')
    .description('lift a freeze')
    .argument('<name>')
    .addOption(createOutputOption())
    .addHelpText('after', formatExamples('unfreeze incident-7'))
    .action(createLazyAction(async () => (await import('../commands/freeze.js')).deleteFreeze));
}

function addRolloutCommands(rollout: Command): void {
  const loadHandlers = (): Promise<typeof import('../commands/rollout.js')> =>
    import('../commands/rollout.js');
  const command = (name: string, description: string, flags = ''): Command =>
    rollout
      .command(name)
      .description(description)
      .argument('<name>', 'as "fleetstep get rollouts" lists it')
      .addHelpText('after', formatExamples(`rollout ${name} argo-3-1 ${flags}`.trim()));
  rollout
    .helpCommand(false)
    .addHelpText('after', formatExamples('get rollouts', 'rollout wait argo-3-1 --timeout 1h'));
  command('status', 'show its status')
    .addOption(createOutputOption('wide'))
    .action(createLazyAction(async () => (await loadHandlers()).status));
  command('wait', 'watch it until it ends; the exit code reflects the result', '--timeout 1h')
    .option('--catch-up', 'also wait for deferred clusters to return, instead of exiting 4')
    .addOption(createTimeoutOption())
    .addOption(createOutputOption('wide'))
    .action(createLazyAction(async () => (await loadHandlers()).waitForRollout));
  command('approve', 'let a stage start', '--stage prod')
    .option('--stage <name>', 'default: the stage that waits, else the next that will')
    .option('--digest <digest>', "only if this is the rollout's digest")
    .addOption(createOutputOption())
    .action(createLazyAction(async () => (await loadHandlers()).approveStage));
  const actions = {
    pause: 'start no more hops; running ones finish',
    resume: 'continue after a pause',
    retry: 'plan its failed clusters again, and continue',
    abort: 'end it permanently; running hops finish',
  } as const;
  for (const action of Object.keys(actions) as (keyof typeof actions)[]) {
    command(action, actions[action])
      .addOption(createOutputOption())
      .action(createLazyAction(async () => (await loadHandlers()).createActionHandler(action)));
  }
  command('rollback', "roll back each cluster's last hop, and watch the progress")
    .option('--detach', 'return as soon as it has started')
    .addOption(createTimeoutOption())
    .addOption(createOutputOption('wide'))
    .action(createLazyAction(async () => (await loadHandlers()).rollBackRollout));
  command('report', "who started and approved it, and each cluster's hops", '-o csv > report.csv')
    .addOption(createOutputOption('markdown', 'md', 'csv').default('markdown'))
    .action(createLazyAction(async () => (await loadHandlers()).printReport));
}

function addResourceCommands(root: Command): void {
  const addExample = 'cluster add eu-1 --kubeconfig ~/.kube/config --context eu-1 --label env=prod';
  const cluster = root
    .command('cluster')
    .description('register clusters')
    .helpCommand(false)
    .addHelpText('after', formatExamples(addExample));
  cluster
    .command('add')
    .description('register a cluster, or replace its registration')
    .argument('<name>')
    .requiredOption('--kubeconfig <file>', 'or - for standard input; only the chosen context is sent')
    .option('--context <name>', "default: the file's current context")
    .option('--label <key=value>', 'for selectors; repeat it', collectValues)
    .option('--var <key=value>', "a value for the releases' placeholders; repeat it", collectValues)
    .option('--federation <name>', 'clusters that name the same one make up one installation')
    .option('--role <role>', "which of a product's parts run here; repeat it", collectValues)
    .option('--service-account', 'log in once as you, and create a service account there for the hub')
    .addOption(createOutputOption())
    .addHelpText(
      'after',
      formatExamples(addExample, 'cluster add m1 --kubeconfig m1.yaml --federation eu --role member'),
    )
    .action(createLazyAction(async () => (await import('../commands/cluster-add.js')).addCluster));
  addImportCommand(cluster);
  root
    .command('apply')
    .description('create or replace resources from files')
    .requiredOption(
      '-f, --filename <path>',
      'a file, a directory, or - for standard input; repeat it',
      collectValues,
    )
    .option('--dry-run', 'check everything and change nothing')
    .addOption(createOutputOption())
    .addHelpText('after', formatExamples('apply -f argo-cd.yaml', 'apply -f fleet/ --dry-run'))
    .action(createLazyAction(async () => (await import('../commands/apply.js')).applyResources));
  const kinds = 'cluster, product, rollout, window, autoupgrade or token';
  root
    .command('get')
    .description('list resources, or show one')
    .argument('<kind>', kinds)
    .argument('[name]')
    .addOption(createSelectorOption('resources'))
    .addOption(createOutputOption('wide'))
    .addHelpText('after', formatExamples('get clusters -l env=prod', 'get rollout argo-3-1 -o json'))
    .action(createLazyAction(async () => (await import('../commands/resources.js')).getResources));
  root
    .command('delete')
    .description('delete a resource from the hub; modifies no cluster')
    .argument('<kind>', kinds)
    .argument('[name]')
    .option(
      '--force',
      'delete a cluster or a Product even though a hop is open; the hop is then not rolled back',
    )
    .addOption(createOutputOption())
    .addHelpText('after', formatExamples('delete cluster eu-1', 'delete window/eu-nights'))
    .action(createLazyAction(async () => (await import('../commands/resources.js')).deleteResource));
}
