import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { createCalendar, validateWindow, toWindowView } from '../src/windows/index.js';

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;
const parseUtc = (time) => Date.parse(`${time}Z`);
const formatMinutes = (time) => time && new Date(time).toISOString().slice(0, 16);
const createWindow = (spec, index = 0) => ({
  apiVersion: 'fleetstep/v1',
  kind: 'Window',
  metadata: { name: `w${index}` },
  spec,
});
const getAdmission = (specs, now, neededMs = 0, labels = {}) =>
  createCalendar([specs].flat().map(createWindow)).admit(labels, parseUtc(now), neededMs);
const listIntervals = (spec, now) =>
  toWindowView(createWindow(spec), parseUtc(now)).status.next.map(
    ({ start, end }) => `${formatMinutes(start)} ${formatMinutes(end)}`,
  );

const NIGHTS = { timeZone: 'Europe/Berlin', days: ['sat', 'sun'], start: '22:00', end: '04:00' };

// All times in these tests are UTC. 2026-01-03 is a Saturday.
describe('when a window is open', () => {
  test.each([
    ['2026-01-03T01:00', '2026-01-03T21:00'],
    ['2026-01-03T20:59:59.999', '2026-01-03T21:00'],
    ['2026-01-03T21:00', 'open'],
    ['2026-01-04T02:59:59.999', 'open'],
    ['2026-01-04T03:00', '2026-01-04T21:00'],
    ['2026-01-05T02:00', 'open'],
    ['2026-01-05T21:00', '2026-01-10T21:00'],
  ])('a night belongs to the day on which it opened: at %s, %s', (now, expected) => {
    const { state, until } = getAdmission(NIGHTS, now);
    expect(formatMinutes(until) ?? state).toBe(expected);
  });

  test.each([
    ['Europe/Berlin', '2026-03-28T21:00 2026-03-29T02:00'],
    ['Europe/Berlin', '2026-10-24T20:00 2026-10-25T03:00'],
    ['America/St_Johns', '2026-03-08T01:30 2026-03-08T06:30'],
    ['America/St_Johns', '2026-11-01T00:30 2026-11-01T07:30'],
    ['Australia/Adelaide', '2026-04-04T11:30 2026-04-04T18:30'],
    ['Australia/Adelaide', '2026-10-03T12:30 2026-10-03T17:30'],
    ['Australia/Lord_Howe', '2026-04-04T11:00 2026-04-04T17:30'],
    ['Australia/Lord_Howe', '2026-10-03T11:30 2026-10-03T17:00'],
    ['Asia/Kolkata', '2026-03-28T16:30 2026-03-28T22:30'],
    ['Asia/Kathmandu', '2026-03-28T16:15 2026-03-28T22:15'],
  ])('22:00 to 04:00 in %s is %s', (timeZone, expected) => {
    expect(listIntervals({ ...NIGHTS, timeZone }, expected.slice(0, 16))[0]).toBe(expected);
  });

  test.each([
    [
      'opens at a DST transition that skips its start',
      { start: '02:30', end: '05:00' },
      '2026-03-29T01:00 2026-03-29T03:00',
    ],
    [
      'closes at a DST transition that skips its end',
      { start: '01:00', end: '02:30' },
      '2026-03-29T00:00 2026-03-29T01:00',
    ],
    [
      'closes at the first occurrence of a repeated end time',
      { start: '01:00', end: '02:30' },
      '2026-10-24T23:00 2026-10-25T00:30',
    ],
    [
      'freezes until the last occurrence of a repeated end time',
      { start: '01:00', end: '02:30', freeze: true },
      '2026-10-24T23:00 2026-10-25T01:30',
    ],
    ['has a day of 25 hours', { days: ['Sunday'] }, '2026-10-24T22:00 2026-10-25T23:00'],
    ['joins whole days', { days: ['fri-mon'] }, '2026-01-01T23:00 2026-01-05T23:00'],
    [
      'counts a duration in real time',
      { cron: '0 22 * * sat', duration: '6h' },
      '2026-03-28T21:00 2026-03-29T03:00',
    ],
    [
      'fires for a time that a DST transition skips',
      { cron: '30 2 * * *', duration: '1h' },
      '2026-03-29T01:00 2026-03-29T02:00',
    ],
    [
      'takes dates as whole days',
      { from: '2026-12-24', until: '2026-12-26' },
      '2026-12-23T23:00 2026-12-26T23:00',
    ],
    [
      'prefers an explicit offset to timeZone',
      { from: '2026-07-01 10:00', until: '2026-07-01T18:00:00+05:30' },
      '2026-07-01T08:00 2026-07-01T12:30',
    ],
  ])('in Berlin it %s', (_, spec, expected) => {
    expect(listIntervals({ timeZone: 'Europe/Berlin', ...spec }, expected.slice(0, 16))[0]).toBe(expected);
  });

  test.each([
    ['30 2 * * *', ['2026-10-25T00:30', '2026-10-26T01:30', '2026-10-27T01:30']],
    ['30 * * * *', ['2026-10-25T00:30', '2026-10-25T01:30', '2026-10-25T02:30']],
    ['0 12 * * tue#2', ['2026-11-10T11:00', '2026-12-08T11:00', '2027-01-12T11:00']],
    ['0 12 L * *', ['2026-10-31T11:00', '2026-11-30T11:00', '2026-12-31T11:00']],
    ['0 12 1 * mon', ['2026-10-26T11:00', '2026-11-01T11:00', '2026-11-02T11:00']],
    ['@weekly', ['2026-10-31T23:00', '2026-11-07T23:00', '2026-11-14T23:00']],
  ])('cron %s, from the night on which DST ends', (cron, starts) => {
    const actual = listIntervals({ timeZone: 'Europe/Berlin', cron, duration: '10m' }, '2026-10-25T00:00');
    expect(actual.map((interval) => interval.slice(0, 16))).toEqual(starts);
  });

  test('an unbounded interval has a null end', () => {
    for (const spec of [{ freeze: true }, { days: ['mon-sun'] }, { cron: '0 * * * *', duration: '1h' }]) {
      expect(toWindowView(createWindow(spec), parseUtc('2026-01-03T10:00')).status).toEqual({
        open: true,
        next: [{ start: '2026-01-03T10:00:00.000Z', end: null }],
      });
    }
    expect(toWindowView(createWindow({ until: '2020-01-01' }), parseUtc('2026-01-03T10:00')).status).toEqual({
      open: false,
      next: [],
    });
  });
});

describe('admission', () => {
  const SATURDAY_NIGHT = '2026-01-03T22:00';

  test('only the windows that select a cluster count', () => {
    const specs = [
      { ...NIGHTS, clusterSelector: 'region=eu' },
      { freeze: true, clusterSelector: 'tier=gold' },
    ];
    expect(getAdmission(specs, '2026-01-06T12:00', HOUR_MS, { region: 'us' })).toEqual({ state: 'open' });
    expect(getAdmission(specs, '2026-01-06T12:00', HOUR_MS, { region: 'eu' })).toEqual({
      state: 'shut',
      reason: 'Waiting for the window w0 to open',
      until: parseUtc('2026-01-10T21:00'),
    });
  });

  test('work starts only if it should end in time, and adjacent windows are merged', () => {
    expect(getAdmission(NIGHTS, SATURDAY_NIGHT, 5 * HOUR_MS).state).toBe('open');
    expect(getAdmission(NIGHTS, SATURDAY_NIGHT, 5 * HOUR_MS + MINUTE_MS)).toEqual({
      state: 'shut',
      reason: 'Too little is left of the window w0 for work that takes about 5h1m',
      until: parseUtc('2026-01-04T21:00'),
    });
    expect(getAdmission([NIGHTS, { start: '03:00', end: '06:00' }], SATURDAY_NIGHT, 8 * HOUR_MS).state).toBe(
      'open',
    );
  });

  test('a freeze blocks starts until it ends', () => {
    const freeze = { freeze: true, reason: 'sale', from: '2026-01-03T21:30Z', until: '2026-01-04T01:00Z' };
    expect(getAdmission([NIGHTS, freeze], '2026-01-03T21:29', HOUR_MS).state).toBe('open');
    expect(getAdmission([NIGHTS, freeze], SATURDAY_NIGHT, HOUR_MS)).toEqual({
      state: 'shut',
      reason: 'Frozen by w1 (sale)',
      until: parseUtc('2026-01-04T01:00'),
    });
    expect(getAdmission([NIGHTS, freeze], SATURDAY_NIGHT, 3 * HOUR_MS).until).toBe(
      parseUtc('2026-01-04T21:00'),
    );
  });

  test('an open-ended freeze has no `until`, even if it begins before the next opening', () => {
    const frozen = { state: 'shut', reason: 'Frozen by w1, until "fleetstep unfreeze w1"' };
    expect(getAdmission([NIGHTS, { freeze: true }], SATURDAY_NIGHT)).toStrictEqual(frozen);
    expect(getAdmission([NIGHTS, { freeze: true, from: '2026-01-08' }], '2026-01-06T00:00')).toStrictEqual(
      frozen,
    );
    expect(getAdmission([NIGHTS, { freeze: true, from: '2026-01-08' }], SATURDAY_NIGHT).state).toBe('open');
  });

  test('an opening is found however far off it is', () => {
    expect(getAdmission({ from: '2031-05-01', until: '2031-05-01' }, SATURDAY_NIGHT, HOUR_MS).until).toBe(
      parseUtc('2031-05-01T00:00'),
    );
    expect(getAdmission([NIGHTS, { freeze: true, until: '2029-12-31' }], SATURDAY_NIGHT).until).toBe(
      parseUtc('2030-01-01T00:00') + 4 * 24 * HOUR_MS + 21 * HOUR_MS,
    );
    expect(getAdmission({ cron: '0 0 1 1 *', duration: '1d' }, SATURDAY_NIGHT).until).toBe(
      parseUtc('2027-01-01T00:00'),
    );
  });

  test.each([
    [NIGHTS, 8 * HOUR_MS, 'The work takes about 8h, and no opening of the window w0 is that long'],
    [{ cron: '*/5 * * * *', duration: '1m' }, 2 * MINUTE_MS, 'is that long'],
    [{ until: '2025-12-31' }, 0, 'No opening of the window w0 is to come'],
    [[NIGHTS, { freeze: true, days: ['sat-mon'] }], 0, 'inside the freeze w1'],
  ])('%j never admits it', (specs, neededMs, reason) => {
    expect(getAdmission(specs, SATURDAY_NIGHT, neededMs)).toEqual({
      state: 'never',
      reason: expect.stringContaining(reason),
    });
  });

  test('a changed window is not served from the cache', () => {
    expect(getAdmission(NIGHTS, SATURDAY_NIGHT).state).toBe('open');
    expect(getAdmission({ ...NIGHTS, days: ['fri'] }, SATURDAY_NIGHT).state).toBe('shut');
  });
});

test.each([
  [{}, 'has no schedule'],
  [{ days: ['sat'], cron: '0 0 * * *', duration: '1h' }, 'more than one kind of schedule'],
  [{ days: ['sat'], timeZone: 'Europe/Berlim' }, '"Europe/Berlim" is not known'],
  [{ days: ['sat'], timeZone: 'EST' }, 'is an abbreviation'],
  [{ days: ['sat,sun'] }, 'is not a day'],
  [{ days: ['s'] }, 'is not a day'],
  [{ days: ['6'] }, 'is not a day'],
  [{ start: '22:00' }, 'start and end go together'],
  [{ start: '10pm', end: '04:00' }, '24-hour clock'],
  [{ start: '22:00', end: '24:30' }, '24-hour clock'],
  [{ start: '22:00', end: '22:00' }, 'are the same'],
  [{ cron: '0 22 * * *' }, 'cron and duration go together'],
  [{ cron: '0 0 22 * * *', duration: '1h' }, 'five fields'],
  [{ cron: '0 25 * * *', duration: '1h' }, 'five fields'],
  [{ cron: '2026-01-01T10:00', duration: '1h' }, 'five fields'],
  [{ cron: '0 0 30 2 *', duration: '1h' }, 'no day that exists'],
  [{ cron: '0 0 * * *', duration: '0s' }, 'more than 0s'],
  [{ from: '01/02/2026' }, 'not a date'],
  [{ from: '2026-02-30' }, 'not a date'],
  [{ from: '2026-02-03', until: '2026-02-01' }, 'must be later'],
])('%j is refused: %s', (spec, cause) => {
  expect(() => validateWindow(createWindow(spec))).toThrow(
    expect.objectContaining({ kind: 'invalid', message: expect.stringMatching(`^Window w0: .*${cause}`) }),
  );
});

describe('compared with local time sampled every 15 minutes', () => {
  const QUARTER_HOUR_MS = 15 * MINUTE_MS;
  const DAYS = ['Sun', 'Mon', 'Tue', 'Wed', 'Thu', 'Fri', 'Sat'];

  function readClock(timeZone, from) {
    const format = new Intl.DateTimeFormat('en-US', {
      timeZone,
      weekday: 'short',
      hour: '2-digit',
      minute: '2-digit',
      hourCycle: 'h23',
    });
    return Array.from({ length: 96 * 14 }, (_, step) => {
      const [day, time] = format.format(from + step * QUARTER_HOUR_MS).split(' ');
      return { day, time };
    });
  }

  function isInside({ days, start, end }, { day, time }) {
    if (start < end) return days.includes(day) && time >= start && time < end;
    return (
      (days.includes(day) && time >= start) || (days.includes(DAYS.at(DAYS.indexOf(day) - 1)) && time < end)
    );
  }

  test.each([
    ['Europe/Berlin', '2026-03-26', '2026-10-22'],
    ['America/St_Johns', '2026-03-05', '2026-10-29'],
    ['Australia/Adelaide', '2026-10-01', '2026-04-02'],
    ['Australia/Lord_Howe', '2026-10-01', '2026-04-02'],
    ['Pacific/Chatham', '2026-09-24', '2026-04-02'],
    ['America/Santiago', '2026-09-03', '2026-04-02'],
  ])('%s, over both DST transitions', async (timeZone, ...dates) => {
    for (const from of dates.map(Date.parse)) {
      const clock = readClock(timeZone, from);
      // A repeated local time is ambiguous. The cases above cover those.
      const repeated = clock.filter(({ time }, step) =>
        clock.slice(step + 1, step + 5).some((later) => later.time === time),
      );
      expect(clock[0].time).not.toBe(clock[96 * 6].time);
      const times = [...new Set(clock.map(({ time }) => time))].filter(
        (time) => !repeated.some((localTime) => localTime.time === time),
      );
      const weekly = fc
        .record({
          days: fc.subarray(DAYS, { minLength: 1 }),
          start: fc.constantFrom(...times),
          end: fc.constantFrom(...times),
        })
        .filter(({ start, end }) => start !== end);

      const property = fc.property(
        fc.array(weekly, { minLength: 1, maxLength: 2 }),
        fc.array(weekly, { maxLength: 1 }),
        fc.nat(96 * 4),
        fc.nat(24),
        (windows, freezes, now, quarters) => {
          const open = clock.map((localTime) => windows.some((spec) => isInside(spec, localTime)));
          const expected = clock
            .slice(0, 96 * 13)
            .findIndex(
              (localTime, step) =>
                step >= now &&
                open.slice(step, step + (quarters || 1)).every(Boolean) &&
                !freezes.some((spec) => isInside(spec, localTime)),
            );
          const specs = [...windows, ...freezes.map((spec) => ({ ...spec, freeze: true }))];
          const calendar = createCalendar(specs.map((spec) => createWindow({ ...spec, timeZone })));
          const { state, until = Infinity } = calendar.admit(
            {},
            from + now * QUARTER_HOUR_MS,
            quarters * QUARTER_HOUR_MS,
          );
          const actual = state === 'open' ? now : (until - from) / QUARTER_HOUR_MS;
          expect(actual < 96 * 13 ? actual : -1).toBe(expected);
        },
      );
      await fc.assert(property, { seed: 4, numRuns: 200 });
    }
  });
});
