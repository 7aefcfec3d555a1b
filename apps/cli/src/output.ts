import { escapeUnprintable, formatLine, type StyledLine } from '#presentation';

export interface OutputOptions {
  output?: string;
}

export function supportsColor(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY && stream.hasColors();
}

export function writeLines(stream: NodeJS.WriteStream, lines: StyledLine[]): void {
  if (lines.length === 0) return;
  const color = supportsColor(stream);
  stream.write(`${lines.map((line) => formatLine(line, color)).join('\n')}\n`);
}

export function printWarning(text: string): void {
  writeLines(process.stderr, [text]);
}

export function isStructuredOutput({ output }: OutputOptions): boolean {
  return output === 'json' || output === 'yaml';
}

/** Returns the stream for human-readable text: stderr if stdout is reserved for JSON or YAML. */
export function getTextStream(options: OutputOptions): NodeJS.WriteStream {
  return isStructuredOutput(options) ? process.stderr : process.stdout;
}

/** Prints `document` for `-o json` and `-o yaml`, and otherwise the lines from `renderText`. */
export async function printOutput(
  options: OutputOptions,
  document: unknown,
  text: () => StyledLine[] = () => [],
): Promise<void> {
  if (options.output === 'json') {
    process.stdout.write(`${escapeUnprintable(JSON.stringify(document, undefined, 2))}\n`);
  } else if (options.output === 'yaml') {
    const { stringify } = await import('yaml');
    // Also quotes for YAML 1.1, in which `on`, `no` and `22:00` are not strings.
    const yaml = stringify(document, { compat: 'yaml-1.1', aliasDuplicateObjects: false, lineWidth: 0 });
    process.stdout.write(escapeUnprintable(yaml));
  } else {
    writeLines(process.stdout, text());
  }
}
