// Lists, a page at a time. The address says which page, in a parameter whose name ends in "page".

import { go, param } from "./address.js";
import { get, list } from "./api.js";
import { h } from "./dom.js";

export const PAGE_ROWS = 50;

/**
 * For a list that the hub pages. The address has the cursor of each page up to this one.
 * @template {Routes.List} R
 * @param {R} route @param {Routes.Query<R>} filter
 */
export async function hubPage(route, filter, name = "page") {
  const cursors = param(name)?.split("_") ?? [];
  for (;;) {
    const query = { ...filter, limit: PAGE_ROWS, cursor: cursors.at(-1) };
    const { rows, next, total } = await list(route, query);
    if (!rows.length && cursors.pop()) continue;
    const back = cursors.length ? cursors.slice(0, -1).join("_") : null;
    const on = next && [...cursors, next].join("_");
    return { rows, total, query, buttons: buttons(name, cursors.length + 1, back, on) };
  }
}

/**
 * As `hubPage`, for an answer that holds the cursor of its next page.
 * @template {"/access" | "/flows"} R
 * @param {R} route @param {Routes.Query<R>} filter
 */
export async function answerPage(route, filter, name = "page") {
  const cursors = param(name)?.split("_") ?? [];
  const answer = await get(route, { ...filter, limit: PAGE_ROWS, cursor: cursors.at(-1) });
  const back = cursors.length ? cursors.slice(0, -1).join("_") : null;
  const on = answer.next ? [...cursors, answer.next].join("_") : null;
  return { answer, buttons: buttons(name, cursors.length + 1, back, on) };
}

/** For a list that is here whole. @template T @param {T[]} all */
export function ownPage(all, name = "page") {
  const last = Math.ceil(all.length / PAGE_ROWS);
  const page = Math.max(1, Math.min(last, parseInt(param(name) ?? "") || 1));
  const [back, on] = [page > 1 ? String(page - 1) : null, page < last ? String(page + 1) : null];
  const rows = all.slice((page - 1) * PAGE_ROWS, page * PAGE_ROWS);
  return { rows, buttons: buttons(name, page, back, on) };
}

/** @param {string} name @param {number} page @param {string | null} back @param {string | null} on */
function buttons(name, page, back, on) {
  // A button that is `disabled` would drop the keyboard's focus.
  const turn = (/** @type {string} */ label, /** @type {string | null} */ to) =>
    h(
      "button",
      { "aria-disabled": String(to === null), onclick: () => to !== null && go({ [name]: to }) },
      label,
    );
  return (
    (back !== null || on !== null) &&
    h("div", { class: "pager" }, turn("Previous", back), `Page ${page}`, turn("Next", on))
  );
}
