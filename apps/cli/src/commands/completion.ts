import type { Command, Option } from 'commander';
import { RESOURCE_KINDS, type ResourceKind } from '#client';
import { connectToHub } from '../hub-client.js';
import { findKind } from '../kinds.js';

/** Each script gets its candidates from `fleetstep __complete`, and falls back to file names. */
const SCRIPTS: Record<string, string> = {
  bash: `_fleetstep() {
  local IFS=$'\\n'
  COMPREPLY=($(fleetstep __complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _fleetstep fleetstep`,
  zsh: `_fleetstep() {
  local -a found
  found=(\${(f)"$(fleetstep __complete -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
compdef _fleetstep fleetstep`,
  fish: `function __fleetstep
  set -l current (commandline -ct)
  fleetstep __complete -- (commandline -opc)[2..] "$current" 2>/dev/null | string match -r '.+'
  or __fish_complete_path "$current"
end
complete -c fleetstep -f -a '(__fleetstep)'`,
};

/** Short, because the shell blocks during completion. */
const TIMEOUT_MS = 2000;

export async function printCompletionScript(shell: string): Promise<void> {
  process.stdout.write(`${SCRIPTS[shell]}\n`);
}

/** `words` follow `fleetstep`. The last is the one being typed, and may be empty. */
export async function printCompletions(words: string[], _options: object, command: Command): Promise<void> {
  setTimeout(() => process.exit(), TIMEOUT_MS).unref();
  const prefix = words.at(-1) ?? '';
  const completions = await listCompletions(command.parent ?? command, words.slice(0, -1), prefix).catch(
    () => [],
  );
  for (const word of completions) if (word.startsWith(prefix)) process.stdout.write(`${word}\n`);
}

async function listCompletions(
  root: Command,
  previousWords: string[],
  prefix: string,
): Promise<readonly string[]> {
  let command = root;
  let pendingOption: Option | undefined;
  const operands: string[] = [];
  for (const word of previousWords) {
    const subcommand = command.commands.find((item) => item.name() === word);
    if (pendingOption) pendingOption = undefined;
    else if (word.startsWith('-'))
      pendingOption = command.options.find(
        ({ short, long, required }) => required && [short, long].includes(word),
      );
    else if (subcommand) command = subcommand;
    else operands.push(word);
  }
  if (pendingOption) return pendingOption.argChoices ?? [];

  const help = command.createHelp();
  if (prefix.startsWith('-')) return help.visibleOptions(command).flatMap(({ long }) => long ?? []);
  if (command.commands.length > 0) return help.visibleCommands(command).map((item) => item.name());
  const argument = command.registeredArguments[operands.length];
  if (argument?.name() === 'kind') return RESOURCE_KINDS.map((kind) => kind.toLowerCase());
  const kind = argument && findArgumentKind(command, argument.name(), operands[0]);
  if (!kind) return argument?.argChoices ?? [];
  return (await connectToHub().list(kind)).map(({ metadata }) => metadata.name);
}

function findArgumentKind(command: Command, argument: string, first = ''): ResourceKind | undefined {
  if (argument === 'product') return 'Product';
  if (command.parent?.name() === 'rollout') return 'Rollout';
  if (command.name() === 'unfreeze') return 'Window';
  return command.registeredArguments[0]?.name() === 'kind' ? findKind(first) : undefined;
}
