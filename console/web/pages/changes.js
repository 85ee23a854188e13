import { h } from "../lib/dom.js";
import { Pager, aside, empty, said, table } from "../lib/parts.js";
import { ago, countdown } from "../lib/words.js";
import { StuckOrders, orderBadge, position } from "./change-state.js";
import { oneChange } from "./change.js";

/** @param {URLSearchParams} _ @param {string} id @returns {import("../lib/parts.js").View} */
export function changes(_, id) {
  if (id) return oneChange(id);
  const [pager, stuck] = [new Pager("/changes"), new StuckOrders()];
  const how =
    "A change order rolls a change out in checked batches. Start one with `smm apply FILE --batches 3` or `smm rollout restart UNIT --nodes A,B`.";
  return {
    async load() {
      const { rows, buttons } = await pager.read();
      if (!rows.length) return empty("No change orders yet", how);
      return [changeTable(rows, await stuck.among(rows)), buttons];
    },
  };
}

/** @param {Api.OrderHead[]} heads @param {Set<Api.OrderHead>} stuck */
export function changeTable(heads, stuck) {
  return table(heads, (head) => head.id, {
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
