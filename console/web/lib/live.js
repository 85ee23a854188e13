// Decides when the page is read again: on events, by a timer, and never while it is hidden.

import { events, pulse } from "./api.js";

/** Counters, samples and refused attempts make no event. */
const POLL_MS = 5000;
const CLOSE_POLL_MS = 2000;
const LEAST_GAP_MS = 1000;
const PULSE_MS = 1500;

/**
 * @typedef {object} Watcher
 * @property {() => Promise<void>} read It must not fail.
 * @property {(cause?: unknown) => void} doubt Told when the page may no longer be true.
 */

/** @type {Watcher | null} */
let watcher = null;
let [timer, notBefore, latest] = [0, 0, 0];
let [isStale, isReading] = [false, false];
let pollMs = POLL_MS;
/** @type {AbortController | null} */
let stream = null;
/** @type {AbortController | null} */
let pulses = null;

/** @param {Watcher} given */
export function start(given) {
  watcher = given;
  document.onvisibilitychange = () => {
    if (!document.hidden) return refresh();
    rest();
    given.doubt();
  };
}

export function stop() {
  watcher = document.onvisibilitychange = null;
  rest();
}

/** Reads at once, for something that the user did. */
export async function refresh() {
  clearTimeout(timer);
  const [own, began] = [++latest, performance.now()];
  [isStale, isReading, pollMs] = [false, true, POLL_MS];
  void follow();
  void takePulses();
  await watcher?.read();
  if (own !== latest) return;
  isReading = false;
  // The slower the hub answers, the longer it is left alone, but never for longer than a poll.
  const gap = Math.max(LEAST_GAP_MS, 3 * (performance.now() - began));
  notBefore = performance.now() + Math.min(POLL_MS, gap);
  schedule();
}

function schedule() {
  clearTimeout(timer);
  if (isReading || !isWatched()) return;
  timer = setTimeout(refresh, Math.max(notBefore - performance.now(), isStale ? 0 : pollMs));
}

/** A stream that breaks is opened again by the next refresh. */
async function follow() {
  if (stream || !isWatched()) return;
  const own = (stream = new AbortController());
  try {
    const reader = await events(own.signal);
    // Once at the start too, for what happened before the stream began.
    do hurry();
    while (!(await reader.read()).done);
  } catch {
    // The refresh meets the same fault, and shows it.
  }
  if (stream === own) stream = null;
  hurry();
}

/** A hub that is frozen keeps its connections open, so only a call that goes unanswered shows it. */
async function takePulses() {
  if (pulses || !isWatched()) return;
  const { signal } = (pulses = new AbortController());
  let wasSilent = false;
  for (;;) {
    await new Promise((wake) => setTimeout(wake, PULSE_MS));
    if (signal.aborted) return;
    const failure = await pulse().catch((error) => error);
    if (signal.aborted) return;
    if (failure) watcher?.doubt(failure);
    else if (wasSilent) void refresh();
    wasSilent = !!failure;
  }
}

/** Has the next read come as soon as it may. */
export function hurry() {
  isStale = true;
  schedule();
}

/** For a read that shows something which changes quickly, and with no event. */
export function watchClosely() {
  pollMs = CLOSE_POLL_MS;
}

function rest() {
  clearTimeout(timer);
  stream?.abort();
  pulses?.abort();
  stream = pulses = null;
}

function isWatched() {
  return watcher !== null && !document.hidden;
}
