// The states of change orders and of their tasks, in words.

import { get } from "../lib/api.js";
import { badge } from "../lib/parts.js";

/** @import { Tone } from "../lib/parts.js" */

/** @type {Record<Api.OrderHead["state"], [Tone, string]>} */
const ORDERS = {
  running: ["busy", "running"],
  paused: ["wait", "paused"],
  rollingBack: ["wait", "rolling back"],
  succeeded: ["good", "succeeded"],
  failed: ["bad", "failed"],
  rolledBack: ["quiet", "rolled back"],
  aborted: ["quiet", "aborted"],
};

/** @type {Record<Api.Task["state"], [Tone, string]>} */
export const TASKS = {
  pending: ["quiet", "pending"],
  running: ["busy", "running"],
  stuck: ["bad", "stuck"],
  done: ["good", "done"],
  failed: ["bad", "failed"],
  skipped: ["wait", "skipped"],
  leftOut: ["quiet", "left out"],
  cancelled: ["quiet", "cancelled"],
};

/** @param {Api.OrderHead} head */
export function isUnderWay({ state }) {
  return ["running", "paused", "rollingBack"].includes(state);
}

/** @param {Api.Task} task */
export function isStuck({ state }) {
  return state === "stuck";
}

/** @param {Api.Task} task */
export function needsAttention({ state }) {
  return ["running", "stuck", "failed"].includes(state);
}

/** @param {Api.OrderHead} head @param {boolean} stuck */
export function orderBadge(head, stuck) {
  return stuck ? badge("bad", "stuck") : badge(...ORDERS[head.state]);
}

/** @param {Api.OrderHead} head */
export function position({ state, batch, batches }) {
  if (batch > batches) return "rollback";
  return `${state === "paused" ? "after " : ""}batch ${batch} of ${batches}`;
}

/** Only its tasks tell that an order is stuck, so they are read once for each version of it. */
export class StuckOrders {
  /** @type {Map<number, {version: number, stuck: boolean}>} */
  known = new Map();

  /** @param {Api.OrderHead[]} heads */
  async among(heads) {
    const working = heads.filter((head) => isUnderWay(head) && head.state !== "paused");
    const changed = working.filter(({ id, version }) => this.known.get(id)?.version !== version);
    const orders = await Promise.all(changed.map(({ id }) => get("/changes/{id}", { id })));
    for (const { id, version, tasks } of orders) {
      this.known.set(id, { version, stuck: tasks.some(isStuck) });
    }
    return new Set(working.filter(({ id }) => this.known.get(id)?.stuck));
  }
}
