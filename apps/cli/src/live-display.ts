import { truncateLine, formatLine, type StyledLine } from '#presentation';
import { supportsColor, writeLines } from './output.js';

export interface LiveDisplay {
  /** Whether it has a live area. */
  live: boolean;
  /** Appends permanent lines above the live area. */
  log(lines: StyledLine[]): void;
  close(): void;
}

const FRAME_INTERVAL_MS = 100;
const LIVE_HEIGHT = 15;
const WRAP = { off: '\u001b[?7l', on: '\u001b[?7h' };

/** On a terminal, redraws the lines from `render` below the log. Other streams get only the log. */
export function openLiveDisplay(
  stream: NodeJS.WriteStream,
  render: (height: number) => StyledLine[],
): LiveDisplay {
  return stream.isTTY && process.env.TERM !== 'dumb'
    ? createTerminalDisplay(stream, render)
    : createPlainDisplay(stream);
}

function createPlainDisplay(stream: NodeJS.WriteStream): LiveDisplay {
  return {
    live: false,
    log(lines) {
      const time = new Date().toISOString().slice(11, 19);
      writeLines(
        stream,
        lines.map((line) => `${time} ${formatLine(line, false)}`),
      );
    },
    close() {},
  };
}

function createTerminalDisplay(
  stream: NodeJS.WriteStream,
  render: (height: number) => StyledLine[],
): LiveDisplay {
  const color = supportsColor(stream);
  const formatLines = (lines: StyledLine[]): string =>
    lines.map((line) => `${formatLine(line, color)}\n`).join('');
  let pending = '';
  let currentFrame = '';
  const redraw = (live: StyledLine[]): void => {
    const nextFrame = formatLines(live.map((line) => truncateLine(line, stream.columns || 80)));
    if (pending === '' && nextFrame === currentFrame) return;
    const height = currentFrame.split('\n').length - 1;
    const erase = height > 0 ? `\r\u001b[${height}A\u001b[J` : '';
    // With wrapping off, even a line of wide characters takes one row, so the next frame can erase them all.
    stream.write(`${erase}${pending}${WRAP.off}${nextFrame}${WRAP.on}`);
    pending = '';
    currentFrame = nextFrame;
  };
  const timer = setInterval(
    () => redraw(render(Math.min(LIVE_HEIGHT, (stream.rows || 24) - 1))),
    FRAME_INTERVAL_MS,
  );
  return {
    live: true,
    log(lines) {
      pending += formatLines(lines);
    },
    close() {
      clearInterval(timer);
      redraw([]);
    },
  };
}
