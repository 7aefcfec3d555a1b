import { Argument, type Command } from 'commander';
import { createSelectorOption } from '#presentation/options';
import { formatExamples, createOutputOption, createRedisOption, createLazyAction } from './common-options.js';

export function addServerCommands(root: Command): void {
  const directory = 'default: FLEETSTEP_DATA, else ~/.local/share/fleetstep';
  root
    .command('hub')
    .description('run the API and a worker')
    .option('--data <dir>', `for its store, key and first token (${directory})`)
    .option('--host <host>', 'address to listen on (default: 127.0.0.1)')
    .option('--port <n>', 'port to listen on; 0 picks a free one (default: 7440)')
    .addOption(createRedisOption('use this Redis or Valkey, instead of running one'))
    .option('--tls-cert <file>', 'serve HTTPS with this PEM certificate; reloaded when it is renewed')
    .option('--tls-key <file>', "the certificate's key")
    .option('--insecure-http', 'listen beyond loopback without TLS, as behind a proxy that has it')
    .option('--oidc <file>', 'OIDC issuers, and the roles that their claims grant')
    .option('--no-worker', 'start no worker; run "fleetstep worker" separately')
    .addHelpText(
      'after',
      formatExamples('hub', 'hub --data /var/lib/fleetstep --redis redis://127.0.0.1:6379'),
    )
    .action(createLazyAction(async () => (await import('../commands/serve.js')).serveHub));
  root
    .command('worker')
    .description('run one more worker')
    .addOption(createRedisOption("the hub's Redis or Valkey").makeOptionMandatory())
    .option('--data <dir>', `contains the hub's key, unless FLEETSTEP_KEY is set (${directory})`)
    .option('--port <n>', 'serve /healthz and /readyz on this port (default: none)')
    .option('--host <host>', 'address to serve them on (default: 127.0.0.1)')
    .addHelpText('after', formatExamples('worker --redis redis://127.0.0.1:6379'))
    .action(createLazyAction(async () => (await import('../commands/serve.js')).worker));
  addMaintenanceCommands(root);
  root
    .command('log-level')
    .description('show or change the level at which every hub and worker logs')
    .addArgument(new Argument('[level]').choices(['trace', 'debug', 'info', 'warn', 'error', 'default']))
    .option('--for <duration>', 'then each reverts to its configured level (default: 1h)')
    .addOption(createOutputOption())
    .addHelpText('after', formatExamples('log-level debug --for 10m', 'log-level default'))
    .action(createLazyAction(async () => (await import('../commands/log-level.js')).runLogLevel));
  root
    .command('demo')
    .description('start local clusters and a hub, and upgrade them')
    .action(createLazyAction(async () => (await import('../demo/index.js')).runDemo));
  addEditorCommands(root);
}

function addMaintenanceCommands(root: Command): void {
  const loadHandlers = (): Promise<typeof import('../commands/backup.js')> => import('../commands/backup.js');
  root
    .command('doctor')
    .description('check the store, workers, executables and clusters, and report problems')
    .addOption(createSelectorOption())
    .addOption(createOutputOption('wide'))
    .addHelpText('after', formatExamples('doctor', 'doctor -l env=prod'))
    .action(createLazyAction(async () => (await import('../commands/doctor.js')).runDoctor));
  root
    .command('backup')
    .description("save all data of a running hub, encrypted with the hub's key")
    .argument('<file>', 'or - for standard output')
    .addOption(createOutputOption())
    .addHelpText('after', formatExamples('backup hub.backup'))
    .action(createLazyAction(async () => (await loadHandlers()).createBackup));
  root
    .command('restore')
    .description("replace a running hub's data with a backup's, and freeze every cluster")
    .argument('<file>', 'or - for standard input')
    .option('--replace', 'allow deleting resources that are not in the backup')
    .addOption(createOutputOption())
    .addHelpText('after', formatExamples('restore hub.backup'))
    .action(createLazyAction(async () => (await loadHandlers()).restoreBackup));
}

function addEditorCommands(root: Command): void {
  const loadHandlers = (): Promise<typeof import('../commands/completion.js')> =>
    import('../commands/completion.js');
  root
    .command('completion')
    .description('print the script that completes commands, flags and names')
    .addArgument(new Argument('<shell>').choices(['bash', 'zsh', 'fish']))
    .addHelpText('after', formatExamples('completion fish > ~/.config/fish/completions/fleetstep.fish'))
    .action(createLazyAction(async () => (await loadHandlers()).printCompletionScript));
  root
    .command('__complete', { hidden: true })
    .argument('[words...]')
    .action(createLazyAction(async () => (await loadHandlers()).printCompletions));
  root
    .command('schema')
    .description('print the JSON Schema of resource files, for editors')
    .argument('[kind]', 'default: all kinds')
    .addHelpText('after', formatExamples('schema > fleetstep.schema.json'))
    .action(createLazyAction(async () => (await import('../commands/schema.js')).printSchema));
}
