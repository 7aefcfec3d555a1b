import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

/** Linux reports CPU time in these, whatever its own tick is. */
const TICKS_PER_SECOND = 100;

function readTicks(pid: number | 'self') {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8')
    .replace(/^.*\) /s, '')
    .split(' ')
    .map(Number);
  return { own: fields[11] + fields[12], children: fields[13] + fields[14] };
}

/** User and system seconds of running processes, with those of their children that have ended. */
export function getCpuSeconds(pids: number[]): number {
  return pids.map(readTicks).reduce((sum, { own, children }) => sum + own + children, 0) / TICKS_PER_SECOND;
}

/** User and system seconds of the commands that this process has run to their end. */
export function getChildCpuSeconds(): number {
  return readTicks('self').children / TICKS_PER_SECOND;
}

/** The most memory that the process has held, in MiB. */
export function getPeakMemory(pid: number): number {
  return Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))![1]) / 1024;
}

/** Servers are busy for a while after they start, which must not count towards a measurement. */
export async function waitUntilIdle(pids: number[]): Promise<void> {
  for (let before = -1, turn = 0; getCpuSeconds(pids) - before > 0.05 && turn < 40; turn++) {
    before = getCpuSeconds(pids);
    await sleep(500);
  }
}

export async function measureSeconds(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

export function getPercentile(values: number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length * share)];
}

export function printTable(title: string, rows: Record<string, Record<string, number>>): void {
  console.log(title);
  console.table(JSON.parse(JSON.stringify(rows, (_, n) => (typeof n === 'number' ? +n.toPrecision(3) : n))));
}
