// One change order, followed through its log.

import { get, list } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { hurry } from "../lib/live.js";
import { said } from "../lib/parts.js";
import { ago, countdown } from "../lib/words.js";
import { Batches, logList } from "./change-batches.js";
import { orderButtons } from "./change-forms.js";
import { isStuck, isUnderWay, orderBadge, position } from "./change-state.js";

/** @param {string} id @returns {import("../lib/parts.js").View} */
export function oneChange(id) {
  const batches = new Batches();
  /** @type {Api.LogLine[]} */
  const log = [];
  /** @type {Api.Order | undefined} */
  let order;
  const last = () => log.at(-1)?.sequence ?? 0;
  return {
    title: `Change ${id}`,
    actions: h("a", { href: "#/changes" }, "All changes"),
    async load() {
      let page;
      do {
        page = await list("/changes/{id}/log", { id, cursor: last() });
        // Two reads can overlap.
        log.push(...page.rows.filter((line) => line.sequence > last()));
      } while (page.next);
      if (!order || order.version < last()) order = await get("/changes/{id}", { id });
      // A task's progress makes no event.
      if (isUnderWay(order)) hurry();
      const own = log.filter((line) => line.task === null);
      return [
        summary(order),
        batches.draw(order, log),
        h("h2", {}, "The order's own log"),
        h("div", { class: "card" }, logList(own)),
      ];
    },
  };
}

/** @param {Api.Order} order */
function summary(order) {
  const stuck = order.tasks.some(isStuck);
  const next = order.resumesAt
    ? ["The next batch starts by itself: ", countdown(order.resumesAt), "."]
    : "It waits for an operator to continue.";
  return h(
    "div",
    { class: "card order", "data-key": "order" },
    h("h2", {}, said(order.title), " ", orderBadge(order, stuck)),
    h(
      "p",
      { class: "summary" },
      "Started ",
      ago(order.createdAt),
      ` by ${order.createdBy} · ${position(order)}`,
    ),
    order.note && !order.resumesAt && h("p", { class: "note" }, said(order.note)),
    order.state === "paused" && h("p", {}, next),
    order.deadline &&
      h("p", {}, "The rollback gives up at its deadline: ", countdown(order.deadline), "."),
    stuck && h("p", {}, "A task has failed, and waits for an operator. Pick it to see its log."),
    h("div", { class: "buttons" }, orderButtons(order)),
  );
}
