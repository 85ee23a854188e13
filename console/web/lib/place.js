// Keeps the user's place: the keyboard's focus through a redraw, and the scroll through Back.

import { byId } from "./dom.js";

/** If `draw` takes away what has the focus, what was around it gets it. @param {() => void} draw */
export function keepFocus(draw) {
  const around = [];
  for (let at = document.activeElement; at?.closest("main"); at = at.parentElement) around.push(at);
  draw();
  const heir = around.find((at) => at.isConnected && !at.parentElement?.closest("[data-gone]"));
  if (heir === document.activeElement) return;
  if (!(heir instanceof HTMLElement || heir instanceof SVGElement)) return;
  if (heir !== around[0]) heir.tabIndex = -1;
  heir.focus({ preventScroll: true });
}

export function noteScroll() {
  history.replaceState({ top: byId("page").scrollTop }, "");
}

export function restoreScroll() {
  byId("page").scrollTop = history.state?.top ?? 0;
}
