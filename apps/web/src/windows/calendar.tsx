import { keepPreviousData, useQuery } from '@tanstack/react-query';
import type { CSSProperties, ReactNode } from 'react';
import type { WindowView } from '#model';
import { updateParams, useRoute } from '../router.js';
import { useSession } from '../session/session.js';
import { ErrorNotice, useNow } from '../ui/indicators.js';
import { buildCalendarBlocks, getFractionalHour, listMidnights, type CalendarBlock } from './week.js';

const dayFormat = new Intl.DateTimeFormat(undefined, { weekday: 'short', day: 'numeric', month: 'short' });
const timeFormat = new Intl.DateTimeFormat(undefined, {
  hour: '2-digit',
  minute: '2-digit',
  hourCycle: 'h23',
});

const MAX_WEEKS = 52;

/** Converts values to the CSS custom properties that position blocks in a day's column. */
function toCssVariables(hours: Record<string, number>): CSSProperties {
  return Object.fromEntries(Object.entries(hours).map(([name, value]) => [`--${name}`, value]));
}

function formatHours({ start, end, top, bottom }: CalendarBlock): string {
  return top === 0 && bottom === 24
    ? 'All day'
    : `${timeFormat.format(start)}–${bottom === 24 ? '24:00' : timeFormat.format(end)}`;
}

export function Calendar({ windows }: { windows: WindowView[] }): ReactNode {
  const { hub } = useSession();
  const requestedWeek = Math.trunc(Number(useRoute().params.get('week'))) || 0;
  const week = Math.max(0, Math.min(requestedWeek, MAX_WEEKS));
  const now = new Date(useNow(60_000));
  const midnights = listMidnights(now, week);
  const [from = now, until = now] = [midnights[0], midnights[7]];
  const query = useQuery({
    queryKey: ['windows', 'calendar', from, windows.map(({ spec }) => spec)],
    // 8 days, because the week in which daylight saving time ends is longer than 7 × 24 hours.
    queryFn: () => hub.getCalendar(from, 8),
    placeholderData: keepPreviousData,
  });
  const freezes = new Set(windows.filter(({ spec }) => spec.freeze).map(({ metadata }) => metadata.name));
  const createWeekHandler = (to: number) => () => updateParams({ week: to === 0 ? undefined : String(to) });

  return (
    <section className="card stack">
      <div className="spread wraps">
        <h2>{dayFormat.formatRange(from, new Date(+until - 1))}</h2>
        <div className="row">
          <button disabled={week === 0} onClick={createWeekHandler(week - 1)}>
            Earlier
          </button>
          <button disabled={week === 0} onClick={createWeekHandler(0)}>
            Today
          </button>
          <button disabled={week === MAX_WEEKS} onClick={createWeekHandler(week + 1)}>
            Later
          </button>
        </div>
      </div>
      <ErrorNotice error={query.error} />
      <div className="week">
        <div className="hours" aria-hidden>
          {['00', '03', '06', '09', '12', '15', '18', '21'].map((hour) => (
            <span key={hour}>{hour}:00</span>
          ))}
        </div>
        {midnights.slice(0, 7).map((day, index) => {
          const blocks = buildCalendarBlocks(query.data ?? [], day, midnights[index + 1] ?? day);
          const lanes = blocks.reduce((max, { lane }) => Math.max(max, lane + 1), 1);
          const today = week === 0 && index === 0;
          return (
            <div key={+day} className={today ? 'day today' : 'day'}>
              <h3>{dayFormat.format(day)}</h3>
              <ul style={toCssVariables({ lanes, now: getFractionalHour(now) })}>
                {blocks.map((block) => {
                  const { window, top, bottom, lane } = block;
                  const freeze = freezes.has(window);
                  return (
                    <li
                      key={`${window} ${+block.start}`}
                      className={freeze ? 'bad' : 'good'}
                      title={`${window}, ${formatHours(block)}`}
                      style={toCssVariables({ top, bottom, lane })}
                    >
                      <b>{freeze ? `Freeze: ${window}` : window}</b> <span>{formatHours(block)}</span>
                    </li>
                  );
                })}
              </ul>
            </div>
          );
        })}
      </div>
    </section>
  );
}
