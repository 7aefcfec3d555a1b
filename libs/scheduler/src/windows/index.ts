export { createCalendar, type WindowAdmission, type WindowCalendar } from './calendar.js';
export { validateWindow } from './compile.js';
export { listWindowIntervals, toWindowView } from './view.js';
