import { spawnSync } from 'node:child_process';

/** A zombie, which only waits for init to collect it, counts as gone. */
export function isAlive(pid: number): boolean {
  return /^\s*[^Z\s]/.test(spawnSync('ps', ['-o', 'stat=', '-p', String(pid)], { encoding: 'utf8' }).stdout);
}
