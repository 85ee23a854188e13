// Tables of live rows, which keep still while somebody is working in them.

import { may, session } from "./api.js";
import { h } from "./dom.js";

/** @import { Child } from "./dom.js" */

/** Time enough to move on from one row's dialog to the next row. */
const HOLD_MS = 8000;
const FOR_WRITERS = ["Select", "Actions"];

let heldUntil = 0;

export function holdRows() {
  heldUntil = performance.now() + HOLD_MS;
}

/**
 * @template T
 * @param {string} label
 * @param {T[]} rows
 * @param {(row: T) => string | number} key
 * @param {Record<string, (row: T) => Child>} columns By heading. "Actions" holds buttons.
 */
export function table(label, rows, key, columns) {
  const shown = Object.entries(columns).filter(
    ([name]) =>
      !(session.readOnly && FOR_WRITERS.includes(name)) && (name !== "Select" || may("cut")),
  );
  const style = (/** @type {string} */ name) => name.toLowerCase().replaceAll(" ", "-");
  const headings = shown.map(([name]) =>
    h("th", { scope: "col", class: style(name) }, h("span", {}, name)),
  );
  const line = (/** @type {T} */ row) =>
    h(
      "tr",
      { "data-key": key(row) },
      shown.map(([name, cell]) => h("td", { "data-label": name, class: style(name) }, cell(row))),
    );
  return h(
    "div",
    { class: "card rows", "data-key": label },
    h(
      "table",
      { "aria-label": label },
      h("thead", {}, h("tr", {}, headings)),
      // Another address has other rows, and none of these is kept for it.
      h("tbody", { "data-key": location.hash, "data-held": isInUse() }, rows.map(line)),
    ),
  );
}

function isInUse() {
  const signs = "dialog[open], .rows:hover, tbody :focus-visible";
  return performance.now() < heldUntil || document.querySelector(signs) !== null;
}
