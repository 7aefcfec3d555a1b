import { Option, type Command } from 'commander';
import { collectValues } from '#presentation/options';
import { formatExamples, createOutputOption, createRedisOption, createLazyAction } from './common-options.js';

export function addAccessCommands(root: Command): void {
  const loadHandlers = (): Promise<typeof import('../commands/login.js')> => import('../commands/login.js');
  root
    .command('login')
    .description("save a hub's URL and a token, read from a prompt or standard input")
    .argument('<url>')
    .option('--ca <file>', "trust this PEM certificate for the hub, instead of the system's")
    .option('--insecure-http', 'allow plain http to another machine')
    .addOption(createOutputOption())
    .addHelpText(
      'after',
      formatExamples('login https://hub.example.com', 'login https://hub.example.com < token.txt'),
    )
    .action(createLazyAction(async () => (await loadHandlers()).logIn));
  root
    .command('logout')
    .description('delete the saved login')
    .addHelpText('after', formatExamples('logout'))
    .action(createLazyAction(async () => (await loadHandlers()).logOut));
  root
    .command('whoami')
    .description('show your name, role and clusters')
    .addOption(createOutputOption())
    .addHelpText('after', formatExamples('whoami'))
    .action(createLazyAction(async () => (await loadHandlers()).showIdentity));
  addTokenCommands(root.command('token').description('create, enable and revoke tokens'));
  root
    .command('audit')
    .description('show changes and denials, newest first')
    .option('--who <name>', 'a caller, or a user')
    .option('--action <action>', 'such as rollout.approve; or rollout, for all of its kind')
    .option('--target <name>', 'the name of the affected resource')
    .option('--denied', 'only denials')
    .option('--since <when>', 'a duration such as 24h, a date, or a time')
    .option('--limit <n>', 'maximum number of entries', '100')
    .addOption(createOutputOption('wide'))
    .addHelpText(
      'after',
      formatExamples('audit --since 24h', 'audit --action rollout --target argo-3-1 -o json'),
    )
    .action(createLazyAction(async () => (await import('../commands/audit.js')).showAuditLog));
  root
    .command('key')
    .description("replace the hub's encryption key")
    .helpCommand(false)
    .addHelpText('after', formatExamples('key rotate'))
    .command('rotate')
    .description('encrypt everything with a new key; stop the hub and its workers first')
    .option('--data <dir>', 'the same value as for the hub')
    .addOption(createRedisOption('the same value as for the hub'))
    .addHelpText('after', formatExamples('key rotate --data /var/lib/fleetstep'))
    .action(createLazyAction(async () => (await import('../commands/serve.js')).rotateKey));
}

function addTokenCommands(token: Command): void {
  const loadHandlers = (): Promise<typeof import('../commands/tokens.js')> => import('../commands/tokens.js');
  const example = 'token create ci --role operator -l env=staging';
  token.helpCommand(false).addHelpText('after', formatExamples(example, 'get tokens'));
  token
    .command('create')
    .description('create a token, and print it once')
    .argument('<name>')
    .addOption(
      new Option('--role <role>', "the token's role")
        .choices(['viewer', 'approver', 'operator', 'admin'])
        .makeOptionMandatory(),
    )
    .option(
      '-l, --selector <selector>',
      'it sees and writes only the clusters with these labels',
      collectValues,
    )
    .option('--expires <duration>', 'such as 12h or 30d, or never (default: 90d)')
    .option('--user <name>', "the token's owner; they cannot approve their other logins' rollouts")
    .addOption(createOutputOption())
    .addHelpText('after', formatExamples(example))
    .action(createLazyAction(async () => (await loadHandlers()).createToken));
  token
    .command('enable')
    .description('enable tokens that a restore disabled')
    .argument('<name...>')
    .addOption(createOutputOption())
    .addHelpText('after', formatExamples('token enable ci ada'))
    .action(createLazyAction(async () => (await loadHandlers()).enableTokens));
  token
    .command('revoke')
    .description('invalidate a token immediately')
    .argument('<name>')
    .addOption(createOutputOption())
    .addHelpText('after', formatExamples('token revoke ci'))
    .action(createLazyAction(async () => (await loadHandlers()).revokeToken));
}

export function addImportCommand(cluster: Command): void {
  cluster
    .command('import')
    .description('register every context of a kubeconfig, or every member of Karmada or Cluster API')
    .requiredOption('--kubeconfig <file>', 'or - for standard input')
    .addOption(
      new Option('--from <source>', 'where the clusters are listed')
        .choices(['contexts', 'karmada', 'cluster-api'])
        .default('contexts'),
    )
    .option('--context <name>', 'only these contexts; or the one of Karmada or Cluster API', collectValues)
    .option('-l, --selector <selector>', 'only the Cluster objects with these labels', collectValues)
    .option('--namespace <name>', 'only the Cluster objects of this namespace')
    .option('--prefix <text>', 'prepended to each cluster name')
    .option('--label <key=value>', 'set on each cluster; repeat it', collectValues)
    .option('--federation <name>', 'set on each cluster')
    .option('--role <role>', 'set on each cluster; repeat it', collectValues)
    .option('--service-account', 'log in to each once, and create a service account there for the hub')
    .option('--dry-run', 'show what would be registered')
    .addOption(createOutputOption())
    .addHelpText(
      'after',
      formatExamples(
        'cluster import --kubeconfig ~/.kube/config --service-account',
        'cluster import --kubeconfig management.yaml --from cluster-api -l env=prod',
      ),
    )
    .action(createLazyAction(async () => (await import('../commands/cluster-import.js')).importClusters));
}
