// Decides when the page is read again: on events, by a timer, and never while it is hidden.

import { events } from "./api.js";

/** Counters, samples and refused attempts make no event. */
const POLL_MS = 5000;
const LEAST_GAP_MS = 1000;

/** @type {() => Promise<void>} */
let read = async () => {};
let [timer, notBefore, running] = [0, 0, 0];
let isStale = false;
/** @type {AbortController | null} */
let stream = null;

/** @param {() => Promise<void>} reader It must not fail. */
export function start(reader) {
  read = reader;
  document.onvisibilitychange = () => (document.hidden ? rest() : refresh());
}

export function stop() {
  read = async () => {};
  document.onvisibilitychange = null;
  rest();
}

/** Reads at once, for something that the user did. */
export async function refresh() {
  clearTimeout(timer);
  const began = performance.now();
  isStale = false;
  running += 1;
  void follow();
  await read();
  running -= 1;
  // The slower the hub answers, the longer it is left alone.
  notBefore = performance.now() + Math.max(LEAST_GAP_MS, 3 * (performance.now() - began));
  schedule();
}

function schedule() {
  clearTimeout(timer);
  if (running || !isWatched()) return;
  timer = setTimeout(refresh, Math.max(notBefore - performance.now(), isStale ? 0 : POLL_MS));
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

/** Has the next read come as soon as it may. */
export function hurry() {
  isStale = true;
  schedule();
}

function rest() {
  clearTimeout(timer);
  stream?.abort();
  stream = null;
}

function isWatched() {
  return document.onvisibilitychange !== null && !document.hidden;
}
