import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { searchBox } from "../lib/filters.js";
import { ownPage } from "../lib/paging.js";
import { aside, empty, noMatch, said, summary } from "../lib/parts.js";
import { found } from "../lib/search.js";
import { table } from "../lib/table.js";
import { ago, countdown, spaced } from "../lib/words.js";
import { StuckOrders, orderBadge, position } from "./change-state.js";
import { oneChange } from "./change.js";

/** @param {string} id @returns {import("../lib/parts.js").View} */
export function changes(id) {
  if (id) return oneChange(id);
  const stuck = new StuckOrders();
  const how =
    "A change order rolls a change out in checked batches. Start one with `smm apply FILE --batches 3` or `smm rollout restart UNIT --nodes A,B`.";
  return {
    controls: searchBox("Search by title, state or operator"),
    async load() {
      const heads = await get("/changes");
      if (!heads.length) return empty("No change orders yet", how);
      const matching = await found(heads, ({ id, title, state, createdBy, note }) => ({
        words: [id, title, spaced(state), createdBy, note],
      }));
      if (!matching.length) return noMatch("change order");
      const { rows, buttons } = ownPage(matching);
      const list = changeTable(rows, await stuck.among(rows));
      return [summary(matching.length, "change order"), list, buttons];
    },
  };
}

/** @param {Api.OrderHead[]} heads @param {Set<Api.OrderHead>} stuck */
export function changeTable(heads, stuck) {
  return table("Change orders", heads, (head) => head.id, {
    Change: (head) => h("a", { href: `#/changes/${head.id}` }, `${head.id}: `, said(head.title)),
    State: (head) => orderBadge(head, stuck.has(head)),
    Progress: (head) => [position(head), head.resumesAt && aside(countdown(head.resumesAt))],
    Details: (head) =>
      head.state === "paused" && !head.resumesAt
        ? "waits for an operator to continue"
        : said(head.note),
    Started: (head) => [ago(head.createdAt), aside(`by ${head.createdBy}`)],
  });
}
