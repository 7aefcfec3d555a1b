import { UserError } from '#model';

/** A parsed Redis URL. If `master` is set, `hosts` are its sentinels. */
export interface RedisAddress {
  path?: string;
  hosts: { host: string; port: number }[];
  master?: string;
  tls: boolean;
  username?: string;
  password?: string;
  db: number;
  settings: Partial<Record<(typeof SETTINGS)[number], string>>;
}

const SETTINGS = ['ca', 'cert', 'key', 'sentinelUsername', 'sentinelPassword', 'family'] as const;
const URL_PATTERN =
  /^redis(s?)(\+sentinel)?:\/\/(?:([^:/?]*)(?::([^/?]*))?@)?([^/?@]+)(\/[^?]*)?(?:\?(.*))?$/;
const HOST_PATTERN = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(\d{1,5}))?$/i;
const USAGE =
  'Write redis://[USER:PASSWORD@]HOST:PORT[/DB], redis+sentinel://[USER:PASSWORD@]HOST:PORT,HOST:PORT/MASTER[/DB], either with rediss for TLS, or unix:///PATH; percent-encode what is special in a password';

/** Error messages omit `url`, which may contain a password. */
export function parseRedisUrl(url: string): RedisAddress {
  if (url.startsWith('unix:///'))
    return { path: url.slice('unix://'.length), hosts: [], tls: false, db: 0, settings: {} };
  const [, secure, sentinel, username, password, hostList = '', path = '', query = ''] =
    URL_PATTERN.exec(url.trim()) ?? throwInvalidUrl(USAGE);
  const segments = path.split('/').filter(Boolean);
  const master = sentinel && (decodeComponent(segments.shift()) ?? throwInvalidUrl(USAGE));
  const [db = '0', ...extraSegments] = segments;
  const hosts = hostList.split(',').map((text) => {
    const [, v6, name, port = sentinel ? '26379' : '6379'] =
      HOST_PATTERN.exec(text) ?? throwInvalidUrl(USAGE);
    return Number(port) <= 65_535 ? { host: v6 ?? name ?? '', port: Number(port) } : throwInvalidUrl(USAGE);
  });
  if (!/^\d+$/.test(db) || extraSegments.length > 0 || (hosts.length > 1 && !sentinel))
    throwInvalidUrl(USAGE);

  const settings: RedisAddress['settings'] = {};
  // Not URLSearchParams, for which a "+" in a password is a space.
  for (const pair of query.split('&').filter(Boolean)) {
    const [name, value] = pair.split(/=(.*)/s);
    const known =
      SETTINGS.find((setting) => setting === name) ??
      throwInvalidUrl(`After "?" it takes only ${SETTINGS.join(', ')}`);
    settings[known] = decodeComponent(value);
  }
  if (!secure && (settings.ca ?? settings.cert ?? settings.key))
    throwInvalidUrl('For ca, cert and key, start it with rediss');
  if (!settings.cert !== !settings.key) throwInvalidUrl('Give both cert and key, or neither');
  const login = { username: decodeComponent(username), password: decodeComponent(password) };
  return { hosts, master, tls: Boolean(secure), ...login, db: Number(db), settings };
}

function decodeComponent(text: string | undefined): string | undefined {
  try {
    return text ? decodeURIComponent(text) : undefined;
  } catch {
    return throwInvalidUrl('Write a "%" in it as %25');
  }
}

function throwInvalidUrl(remedy: string): never {
  throw new UserError('invalid', `The Redis URL is not valid. ${remedy}.`);
}
