import { Argument, Option, type Command } from 'commander';
import { collectValues } from '#presentation/options';
import { formatExamples, createOutputOption, createLazyAction } from './common-options.js';

export function addChatCommands(root: Command): void {
  addLinkCommands(root.command('chat').description('assign roles to Slack and Mattermost users'));
  addNotificationCommands(root.command('notification').description('send signed rollout events to a URL'));
}

function addLinkCommands(chat: Command): void {
  const loadHandlers = (): Promise<typeof import('../commands/chat.js')> => import('../commands/chat.js');
  const addUserCommand = (name: string, description: string): Command =>
    chat
      .command(name)
      .description(description)
      .addArgument(new Argument('<service>').choices(['slack', 'mattermost']))
      .argument('<id>', "the user's ID in the service; the slash command shows it to them")
      .addOption(createOutputOption());
  const example = 'chat link slack U024BE7LH --role operator --user ada@example.com';
  chat.helpCommand(false).addHelpText('after', formatExamples(example, 'chat list'));
  addUserCommand('link', "assign or replace a user's role")
    .addOption(
      new Option('--role <role>').choices(['viewer', 'approver', 'operator', 'admin']).makeOptionMandatory(),
    )
    .option('-l, --selector <selector>', 'only the clusters with these labels', collectValues)
    .option('--user <name>', 'the --user of their tokens, so that they cannot approve their own rollouts')
    .addHelpText('after', formatExamples(example))
    .action(createLazyAction(async () => (await loadHandlers()).linkChatUser));
  addUserCommand('enable', 'enable a link that a restore disabled')
    .addHelpText('after', formatExamples('chat enable slack U024BE7LH'))
    .action(createLazyAction(async () => (await loadHandlers()).enableChatLink));
  addUserCommand('unlink', "remove a user's role")
    .addHelpText('after', formatExamples('chat unlink slack U024BE7LH'))
    .action(createLazyAction(async () => (await loadHandlers()).unlinkChatUser));
  chat
    .command('list')
    .description('show who is linked')
    .addOption(createOutputOption())
    .addHelpText('after', formatExamples('chat list'))
    .action(createLazyAction(async () => (await loadHandlers()).listChatLinks));
}

function addNotificationCommands(notification: Command): void {
  const loadHandlers = (): Promise<typeof import('../commands/notification.js')> =>
    import('../commands/notification.js');
  const addSubcommand = (usage: string, description: string, example: string): Command =>
    notification
      .command(usage)
      .description(description)
      .addOption(createOutputOption())
      .addHelpText('after', formatExamples(`notification ${example}`));
  const example = 'add pager --url https://hooks.example.com/fleetstep --event rollout.failed';
  notification.helpCommand(false).addHelpText('after', formatExamples(`notification ${example}`));
  addSubcommand('add <name>', 'add an endpoint, and print its signing secret', example)
    .requiredOption('--url <url>', 'where to POST')
    .option('--event <type>', 'only these, such as rollout.failed; repeat it (default: all)', collectValues)
    .option('--product <name>', "only these products' rollouts; repeat it (default: all)", collectValues)
    .action(createLazyAction(async () => (await loadHandlers()).addEndpoint));
  addSubcommand('list', 'show the endpoints, and the result of the last delivery to each', 'list').action(
    createLazyAction(async () => (await loadHandlers()).listEndpoints),
  );
  addSubcommand('test <name>', 'send a ping, and show the result', 'test pager').action(
    createLazyAction(async () => (await loadHandlers()).testEndpoint),
  );
  addSubcommand('remove <name>', 'remove an endpoint', 'remove pager').action(
    createLazyAction(async () => (await loadHandlers()).removeEndpoint),
  );
}
