import { HIDDEN_SECRET } from '../resources/source.js';

const CREDENTIAL_SUFFIX =
  '(?:(?<!by)pass(?:word|wd|phrase)?|pwd|secret|token|credentials?|authorization|dsn|_key|' +
  '(?:api|access|private|secret|licen[cs]e|signing|encryption|master|auth|tls|ssh)[-_.]?key)(?:[-_]?b(?:ase)?64)?';
const CREDENTIAL_NAME = new RegExp(`${CREDENTIAL_SUFFIX}$`, 'i');
/** Values that hold no secret: empty, a keyword, a JSON type name or an unfilled placeholder. */
const TRIVIAL_VALUE =
  /^(?:|true|false|null|none|string|object|array|integer|number|boolean|\(hidden\)|\{\{[^{}]*\}\}|\$\{[^{}]*\}|\$\([^()]*\))$/i;

/** Text that directly precedes a value that an API server or Helm echoes from a request. */
const ECHO_PREFIX = new RegExp(
  [
    /(?:(?:[Ii]nvalid|Unsupported|Duplicate) value|Not found): /,
    /(?:invalid (?:value|duration)|parsing(?: time)?) (?=\\*")/,
    /cannot unmarshal (?:number|!!\w+) (?!into)/,
    /\bgot (?=&|map\[)/,
    /\b(?:[sS]tringData|[dD]ata)\\*"?: ?(?=\{|map\[)/,
  ]
    .map(({ source }) => source)
    .join('|'),
  'g',
);

/** Each has two groups: a prefix that is kept, and the credential. */
const CREDENTIAL_PATTERNS = [
  // name=value, as in flags and connection strings
  `(${CREDENTIAL_SUFFIX}=\\\\*["']?)((?<=")[^"\\\\\\n]*|(?<=')[^'\\n]*|[^\\s"'&\\\\]*[^\\s"'&\\\\,;.:\\]])`,
  // JSON: a field, or an entry of a container's env
  `(${CREDENTIAL_SUFFIX}"(?:, ?"value")?: ?")((?:[^"\\\\]|\\\\.)*)`,
  // The same, in JSON that is itself in a string
  `(${CREDENTIAL_SUFFIX}\\\\+"(?:,\\\\+"value\\\\+")?: ?\\\\+")([^"]*?(?=\\\\{1,15}"|…|$))`,
  // A line of YAML or of a properties file
  `((?:(?:^|\\n|\\\\n)[ \\t]{1,40}|\\n|\\\\n|^")[\\w.-]{0,60}${CREDENTIAL_SUFFIX}(?::| =) +)((?:(?!\\\\n)[^\\n])+)`,
  /(\b(?:Bearer|Authorization: Basic) )((?=[\w.~+/=-]*[\d=_])[\w.~+/=-]{8,})/.source,
  /()((?<![\w-])eyJ[\w-]{8,}\.eyJ[\w-]+\.[\w-]*)/.source,
  /(\b\w{1,64}:)([^\s:@]{1,200})(?=@(?:tcp|unix)\()/.source,
  /()(-----BEGIN [A-Z ]*PRIVATE KEY-----[^]*?(?:-----END [A-Z ]*PRIVATE KEY-----|$))/.source,
].map((source) => new RegExp(source, 'gi'));

const URL_PATTERN = /(\b[a-z][a-z\d+.-]{1,20}:\/\/)((?:\{\{[^{}]*\}\}|\\u0026|[^\s"<>`\\])+)/gi;
const TOKEN_CANDIDATE = /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|[a-z\d]{16,}/gi;

/** True if `name` (of a variable, flag, field or header) ends in a word such as "password" or "token". */
export function isCredentialName(name: string): boolean {
  return CREDENTIAL_NAME.test(name);
}

export function isTrivialValue(value: string): boolean {
  return TRIVIAL_VALUE.test(value);
}

/** Hides the userinfo, query values and token-like path segments of every URL in `text`. */
export function redactUrls(text: string): string {
  return text.replace(URL_PATTERN, (_match, scheme: string, rest: string) => {
    const punctuation = /(?<!\(hidden)[.,:;)'\]]{1,4}$/.exec(rest)?.[0] ?? '';
    const [, location = '', query = ''] =
      /^([^?#]*)(.*)$/.exec(rest.slice(0, rest.length - punctuation.length)) ?? [];
    return scheme + redactLocation(location) + redactQuery(query) + punctuation;
  });
}

function redactLocation(location: string): string {
  // A password may contain an unescaped "/". It differs from a port by not being a number.
  const userinfo = /^(?:[^/:]*:(?!\d*\/|\{\{).*|[^/]*)@/;
  const [authority = '', ...segments] = location.replace(userinfo, `${HIDDEN_SECRET}@`).split('/');
  return [authority, ...segments.map((segment) => (hasToken(segment) ? HIDDEN_SECRET : segment))].join('/');
}

/** True if a path segment holds a UUID, or 16 or more alphanumerics with both a digit and a letter. */
function hasToken(segment: string): boolean {
  const candidates = segment.includes('sha256:') ? [] : (segment.match(TOKEN_CANDIDATE) ?? []);
  return candidates.some((candidate) => /\d/.test(candidate) && /\D/.test(candidate));
}

/** Any parameter can be the credential (`sig`, `code`, `k`), so only placeholders are kept. */
function redactQuery(query: string): string {
  return query.replace(/([?&#](?:[^=&#]*=)?)([^&#]*)/g, (match, name: string, value: string) =>
    name === '#' || /^(?:\{\{?[^{}]*\}\}?)?$/.test(value) ? match : name + HIDDEN_SECRET,
  );
}

/** Hides the credentials that are recognized by their syntax: URLs, assignments, JWTs and private keys. */
export function redactCredentials(text: string): string {
  return CREDENTIAL_PATTERNS.reduce(
    (redacted, pattern) =>
      redacted.replace(pattern, (match, prefix: string, value: string) =>
        isTrivialValue(value) ? match : prefix + HIDDEN_SECRET,
      ),
    redactUrls(text),
  );
}

/** Hides the values that a server echoes in an error. The field path and the violated rule are kept. */
export function redactEchoedValues(text: string): string {
  const quotedValues = new Set<string>();
  let redacted = '';
  let copiedLength = 0;
  for (const { index, 0: prefix } of text.matchAll(ECHO_PREFIX)) {
    if (index < copiedLength) continue;
    const start = index + prefix.length;
    const value = text.slice(start, findValueEnd(text, start));
    if (isTrivialValue(value.replace(/^\\?"|\\?"$/g, ''))) continue;
    if (value.startsWith('"')) quotedValues.add(value);
    redacted += text.slice(copiedLength, start) + HIDDEN_SECRET;
    copiedLength = start + value.length;
  }
  // The validation of a custom resource repeats the value after the rule.
  return [...quotedValues].reduce(
    (result, value) => result.replaceAll(`: ${value}`, `: ${HIDDEN_SECRET}`),
    redacted + text.slice(copiedLength),
  );
}

/** The end index of the JSON or Go literal at `start`; the end of `text` if the literal is truncated. */
function findValueEnd(text: string, start: number): number {
  // A string, a string inside a string, an unterminated string, or one character.
  const token = /"(?:[^"\\]|\\[^])*"|(\\{1,15})"[^]*?(?<!\\)\1"|"[^]*|[^]/y;
  token.lastIndex = start;
  let depth = 0;
  for (let match = token.exec(text); match; match = token.exec(text)) {
    const { index, 0: lexeme } = match;
    if (/^[[{(]$/.test(lexeme)) depth++;
    else if (/^[\]})]$/.test(lexeme)) depth--;
    else if (depth === 0 && /^(?:\s(?!\{)|[:.;](?:\s|$)|,)/.test(text.slice(index, index + 2))) return index;
    if (depth < 0) return index;
  }
  return text.length;
}
