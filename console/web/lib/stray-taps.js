// A live list moves by itself, so a tap may land on a button that it was not aimed at.

import { attempt } from "./forms.js";
import { action } from "./parts.js";
import { toast } from "./toasts.js";

const SETTLE_MS = 1000;
const SLACK_PX = 4;

/** @type {WeakMap<Element, number>} */
const movedAt = new WeakMap();

/** A button that acts with no dialog to confirm it. @param {string} label @param {() => Promise<unknown>} work */
export function oneTap(label, work) {
  const onclick = (/** @type {Event} */ event) => {
    const moved = movedAt.get(/** @type {Element} */ (event.currentTarget)) ?? -Infinity;
    if (event.timeStamp - moved >= SETTLE_MS) return attempt(work);
    return toast("wait", "The page moved just then, so nothing was done. Look, and try again.");
  };
  return action(label, onclick, "one-tap");
}

/** Notes which of those buttons `draw` moves or brings in. @param {() => void} draw */
export function noteMoves(draw) {
  const before = places();
  draw();
  for (const [button, { x, y }] of places()) {
    const old = before.get(button);
    if (!old || Math.hypot(x - old.x, y - old.y) > SLACK_PX) movedAt.set(button, performance.now());
  }
}

/** A double click's second half lands on whatever its first half brought up. @param {MouseEvent} event */
export function dropSecondClick(event) {
  const acting = "dialog button, .actions button, .top button, .facts button, .one-tap";
  if (event.detail < 2 || !(event.target instanceof Element && event.target.closest(acting)))
    return;
  event.preventDefault();
  event.stopPropagation();
}

function places() {
  const buttons = [...document.querySelectorAll(".one-tap")];
  return new Map(buttons.map((button) => [button, button.getBoundingClientRect()]));
}
