// Takes the browser to the active hub's console, on the same page.

import { hasSession } from "./api.js";

const PATH = "/active-hub";
const MOVED = "?moved";
const PATIENCE_MS = 2000;
const PAUSE_MS = { withOthers: 1000, alone: 30_000 };

/** @typedef {{isHere: boolean, activeConsole: string | null, otherConsoles: string[]}} Answer */

/** Whether the user was signed in at another hub, which sent them here. */
export const hasMoved = location.search === MOVED;
if (hasMoved) history.replaceState(null, "", `/${location.hash}`);

/** It never ends. */
export async function followActiveHub() {
  /** Those that this page's content security policy lets it ask. @type {string[] | undefined} */
  let others;
  for (;;) {
    if (!document.hidden || !others) {
      const own = await ask("");
      const known = (others ??= own?.otherConsoles) ?? [];
      const active = own ? own.activeConsole : await firstActive(known);
      if (active) {
        const page = location.hash.startsWith("#/") ? location.hash : "";
        location.replace(`${active}/${hasSession() ? MOVED : ""}${page}`);
        return;
      }
      const isOutdated = own?.otherConsoles.some((origin) => !known.includes(origin));
      if (isOutdated && !document.querySelector("dialog[open]")) return location.reload();
    }
    const pause = others?.length === 0 ? PAUSE_MS.alone : PAUSE_MS.withOthers;
    await new Promise((wake) => setTimeout(wake, pause));
  }
}

/** @param {string[]} origins */
function firstActive(origins) {
  const isActive = async (/** @type {string} */ origin) =>
    (await ask(origin))?.isHere ? origin : Promise.reject(new Error("it is not active"));
  return Promise.any(origins.map(isActive)).catch(() => null);
}

/** @param {string} origin @returns {Promise<Answer | null>} */
async function ask(origin) {
  try {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    // Under the page's own policy, some browsers would send `Origin: null`.
    const response = await fetch(origin + PATH, {
      signal,
      credentials: "omit",
      referrerPolicy: "origin",
    });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}
