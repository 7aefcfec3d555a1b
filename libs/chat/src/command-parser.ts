import { Command, CommanderError } from 'commander';
import { UserError } from '#model';
import { createAllowEmptyOption, createSelectorOption, addSpecOptions } from '#presentation/options';
import type { CommandContext } from './command-context.js';
import { handleFreeze, handleUnfreeze } from './commands/freeze.js';
import { handleApprove, handleStatus, handleRolloutAction, ROLLOUT_ACTIONS } from './commands/rollout.js';
import { handlePlan, handleRun, handleUpgrade } from './commands/upgrade.js';
import { handleVersions } from './commands/versions.js';
import type { ChatResponse } from './response.js';
import { tokenizeCommand } from './tokenize.js';

type Handler = (context: CommandContext, ...parameters: never[]) => Promise<ChatResponse>;

/** Parses and runs `text`. The syntax is the CLI's, except that the `rollout` prefix is optional. */
export async function runCommand(context: CommandContext, text: string): Promise<ChatResponse> {
  const args = tokenizeCommand(text);
  if (args[0] === 'rollout') args.shift();
  let response: ChatResponse | undefined;
  let help = '';
  const root = new Command('/fleetstep').exitOverride().configureOutput({
    writeOut: (written) => (help += written),
    writeErr: (written) => (help += written),
    getOutHelpWidth: () => 80,
    getErrHelpWidth: () => 80,
    getOutHasColors: () => false,
    getErrHasColors: () => false,
  });
  root.showHelpAfterError('"/fleetstep help" lists the commands, and "/fleetstep help COMMAND" its flags.');
  defineCommands((name, description, handler) =>
    root
      .command(name)
      .description(description)
      .action(async (...parameters: unknown[]) => {
        response = await handler(context, ...(parameters as never[]));
      }),
  );
  try {
    await root.parseAsync(args, { from: 'user' });
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    if (!error.code.startsWith('commander.help'))
      throw new UserError('invalid', help.replace(/^error: /, ''));
  }
  return response ?? { title: 'How to use fleetstep', lines: [help.trimEnd()] };
}

function defineCommands(command: (name: string, description: string, handler: Handler) => Command): void {
  command('versions [product]', 'show the installed versions', handleVersions)
    .addOption(createSelectorOption())
    .option('--refresh', 'read the clusters again now');
  addSpecOptions(command('plan', 'check an upgrade; writes nothing', handlePlan));
  addSpecOptions(command('upgrade', 'show the plan, and offer to run it', handleUpgrade)).option(
    '--name <name>',
    "the rollout's name (default: derived from the product and target)",
  );
  command('run <code>', 'run the plan that "upgrade" showed you', handleRun);
  command('status [name]', 'show a rollout, or all active rollouts', handleStatus);
  command('approve <name>', 'approve a stage', handleApprove)
    .option('--stage <name>', 'default: the stage that waits, else the next that will')
    .option('--digest <digest>', "only if this is the rollout's digest");
  for (const action of Object.keys(ROLLOUT_ACTIONS) as (keyof typeof ROLLOUT_ACTIONS)[]) {
    command(`${action} <name>`, ROLLOUT_ACTIONS[action].description, (context, name: string) =>
      handleRolloutAction(context, name, action),
    );
  }
  command('freeze <name>', 'emergency stop: no hop starts', handleFreeze)
    .addOption(createSelectorOption())
    .option('--reason <text>', 'shown on the rollouts that the freeze blocks')
    .addOption(createAllowEmptyOption());
  command('unfreeze <name>', 'lift a freeze', handleUnfreeze);
}
