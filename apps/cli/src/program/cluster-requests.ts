import { Option, type Command } from 'commander';
import { createSelectorOption } from '#presentation/options';
import { formatExamples, createOutputOption, createLazyAction } from './common-options.js';

const LOG_LEVELS = ['Normal', 'Debug', 'Trace', 'TraceAll'];

export function addClusterRequestCommands(root: Command): void {
  root
    .command('discover')
    .description('find the presets and Helm releases that the clusters run')
    .addOption(createSelectorOption())
    .option('--products', 'print only the Products to apply')
    .option('--offline', 'do not query sources for their newest release')
    .addOption(createOutputOption('wide'))
    .addHelpText('after', formatExamples('discover', 'discover --products > products.yaml'))
    .action(createLazyAction(async () => (await import('../commands/discover.js')).discoverInstallations));

  const loadHandlers = (): Promise<typeof import('../commands/operator.js')> =>
    import('../commands/operator.js');
  const example = 'operator set kube-controller-manager --log-level Debug --for 1h -l env=staging';
  const operator = root
    .command('operator')
    .description("show and change OpenShift's cluster operators")
    .helpCommand(false)
    .addHelpText('after', formatExamples('operator get', example));
  operator
    .command('get [name]')
    .description("show operators' versions and conditions; with a name, its settings too")
    .addOption(createSelectorOption())
    .addOption(createOutputOption('wide'))
    .addHelpText('after', formatExamples('operator get', 'operator get etcd -l env=prod'))
    .action(createLazyAction(async () => (await loadHandlers()).getOperators));
  operator
    .command('set <name>')
    .description('change an operator on the selected clusters, unless a freeze or a Window blocks them')
    .addOption(createSelectorOption())
    .option('--all', 'every cluster; either this or -l is required')
    .addOption(new Option('--log-level <level>', "of the operator's operand").choices(LOG_LEVELS))
    .addOption(new Option('--operator-log-level <level>', 'of the operator itself').choices(LOG_LEVELS))
    .addOption(new Option('--management-state <state>').choices(['Managed', 'Unmanaged', 'Force']))
    .option('--for <duration>', 'revert after this duration (default: never)')
    .addOption(createOutputOption('wide'))
    .addHelpText('after', formatExamples(example))
    .action(createLazyAction(async () => (await loadHandlers()).setOperator));
}
