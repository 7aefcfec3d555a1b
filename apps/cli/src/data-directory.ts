import { homedir } from 'node:os';
import { join, resolve } from 'node:path';

/** Returns the directory of the local hub's store, key, admin token and URL. */
export function resolveDataDirectory(directory?: string): string {
  const { FLEETSTEP_DATA, XDG_DATA_HOME } = process.env;
  return resolve(
    directory || FLEETSTEP_DATA || join(XDG_DATA_HOME || join(homedir(), '.local/share'), 'fleetstep'),
  );
}
