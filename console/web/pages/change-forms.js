// Steers a change order.

import { change, may } from "../lib/api.js";
import { reasonField } from "../lib/fields.js";
import { ask } from "../lib/forms.js";
import { action } from "../lib/parts.js";
import { oneTap } from "../lib/stray-taps.js";
import { toast } from "../lib/toasts.js";
import { isStuck, isUnderWay } from "./change-state.js";

const QUESTIONS = {
  abort: {
    verb: "Abort",
    text: "It stops here, and nothing is undone. A restart that has begun runs on, and a drained node stays drained.",
  },
  rollback: {
    verb: "Roll back",
    text: "This closes what the order opened, opens what it closed or drained, and starts what it stopped. A Link that an operator disabled stays closed.",
  },
};

/** @param {Api.Order} order */
export function orderButtons(order) {
  const confirmed = (/** @type {keyof typeof QUESTIONS} */ command) => {
    const { verb, text } = QUESTIONS[command];
    const confirm = () =>
      ask({
        title: `${verb} change ${order.id}`,
        text,
        fields: reasonField(),
        verb,
        danger: true,
        request: ({ reason }) =>
          change("/changes/{id}/steer", { id: order.id, command, reason: reason || null }),
        done: report,
      });
    return may("apply") && action(verb, confirm, "danger");
  };
  return [
    order.state === "paused" &&
      may("apply") &&
      oneTap("Continue", () => steer(order, { command: "continue" })),
    taskButtons(order, order.tasks),
    isUnderWay(order) && confirmed("abort"),
    !["rollingBack", "rolledBack"].includes(order.state) && confirmed("rollback"),
  ];
}

/** @param {Api.Order} order @param {Api.Task[]} tasks @param {string} [node] Whose tasks alone. */
export function taskButtons(order, tasks, node) {
  const where = node ? ` on ${node}` : "";
  const canSkip = (/** @type {Api.Task} */ task) =>
    task.action.type === "check" && (isStuck(task) || task.state === "running");
  return [
    tasks.some(isStuck) &&
      may("apply") &&
      oneTap(`Retry${where}`, () => steer(order, { command: "retry", node })),
    tasks.some(canSkip) &&
      may("apply") &&
      oneTap(`Skip checks${where}`, () => steer(order, { command: "skip", node })),
  ];
}

/** @param {Api.Order} order @param {Pick<Api.SteerOrder, "command" | "node">} body */
async function steer({ id }, body) {
  report(await change("/changes/{id}/steer", { id, ...body }).send());
}

/** @param {Api.OrderSteered} order */
function report({ id, changed }) {
  if (!changed) toast("wait", `Change ${id} had moved on, so nothing was done.`);
}
