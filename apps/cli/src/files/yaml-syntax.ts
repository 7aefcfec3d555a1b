import { Composer, Lexer, Parser, type Document, type LineCounter, type YAMLError } from 'yaml';
import { LIMITS, UserError } from '#model/core';

/** The parser allocates a few hundred bytes per token. A file of 20,000 Clusters has about a million tokens. */
const MAX_TOKENS = 1_500_000;

export const DEPTH_ERROR = `this is nested more than ${LIMITS.yamlDepth} levels deep. Flatten it.`;
export const NO_BREAK_SPACE_HINT = 'it contains a no-break space (U+00A0); replace it with a normal space';

const DEFAULT_HINT =
  'check the indentation, and put quotes around a value that contains ": " or starts with a symbol';

const CAUSES: Partial<Record<YAMLError['code'], string>> = {
  TAB_AS_INDENT: 'it is indented with a tab; use spaces',
  BAD_INDENT: 'its indentation is wrong, or a bracket above it is not closed',
  MISSING_CHAR: 'a colon, comma, dash, quote or space is missing here or just above',
  BAD_DQ_ESCAPE: 'a backslash between double quotes starts an escape; use single quotes',
};

/**
 * Yields well-formed documents whose scalars are strings. Errors never quote the input, which may contain
 * credentials.
 */
export function* parseDocuments(
  file: string,
  rawText: string,
  lines: LineCounter,
): Generator<Document.Parsed> {
  // YAML counts a lone CR as a line break, and the parser does not.
  const text = rawText.replaceAll(/\r(?!\n)/g, '\n');
  const composer = new Composer({ schema: 'failsafe', uniqueKeys: false });
  for (const document of composer.compose(parseTokens(file, tokenizeYaml(file, text), lines))) {
    const [error] = document.errors;
    if (error) {
      const { line } = lines.linePos(error.pos[0]);
      const cause = describeSyntaxError(
        error,
        text.slice(lines.lineStarts[line - 1], lines.lineStarts[line]),
      );
      throw new UserError('invalid', `${file}:${line}: not valid YAML: ${cause}.`);
    }
    yield document;
  }
}

function tokenizeYaml(file: string, text: string): string[] {
  const tokens: string[] = [];
  for (const token of new Lexer().lex(text)) {
    if (tokens.push(token) > MAX_TOKENS) {
      throw new UserError(
        'invalid',
        `${file} has more than ${MAX_TOKENS} YAML tokens. Split it into smaller files.`,
      );
    }
  }
  return tokens;
}

function* parseTokens(file: string, tokens: string[], lines: LineCounter): ReturnType<Parser['end']> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  for (const token of tokens) {
    yield* parser.next(token);
    // The stack also contains the document and the current value.
    if (parser.stack.length > LIMITS.yamlDepth + 2) {
      throw new UserError('invalid', `${file}:${lines.lineStarts.length}: ${DEPTH_ERROR}`);
    }
  }
  yield* parser.end();
}

function describeSyntaxError({ code }: YAMLError, line: string): string {
  if (line.includes('\u00a0')) return NO_BREAK_SPACE_HINT;
  if (line.startsWith('```')) return 'it is a Markdown fence; remove it';
  return CAUSES[code] ?? DEFAULT_HINT;
}
