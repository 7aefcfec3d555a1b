import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';

function quoteShellWord(word: string): string {
  return `'${word.replaceAll("'", `'\\''`)}'`;
}

/** Writes a shell script that sets the demo's hub, working directory, `fleetstep` and `kubectl`. */
export async function writeShellSetup(
  directory: string,
  cli: string[],
  login: Record<string, string>,
): Promise<string> {
  const file = join(directory, 'env.sh');
  const lines = [
    ...Object.entries(login).map(([name, value]) => `export ${name}=${quoteShellWord(value)}`),
    `export PATH="$PATH":${quoteShellWord(process.env.PATH ?? '')}`,
    `fleetstep() { ${cli.map(quoteShellWord).join(' ')} "$@"; }`,
    `cd ${quoteShellWord(directory)}`,
  ];
  await writeFile(file, `${lines.join('\n')}\n`, { mode: 0o600 });
  return file;
}
