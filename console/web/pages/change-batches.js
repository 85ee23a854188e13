// A change order's batches, their stages, and a button for each node's task that shows its log.

import { h } from "../lib/dom.js";
import { refresh } from "../lib/live.js";
import { aside, badge, nodeLink, said } from "../lib/parts.js";
import { count, spaced, tally } from "../lib/words.js";
import { taskButtons } from "./change-forms.js";
import { TASKS, needsAttention } from "./change-state.js";

/** @import { Child } from "../lib/dom.js" */
/** @typedef {Api.Task & {at: number}} Placed With its place in the order's tasks. */
/** @typedef {Api.Stage & {at: number, tasks: Placed[]}} Filled */

const FEW_BATCHES = 4;
const FEW_TASKS = 12;

export class Batches {
  /** What the user has unfolded or folded. @type {Map<string, boolean>} */
  unfolded = new Map();

  /** @param {Api.Order} order @param {Api.LogLine[]} log */
  draw(order, log) {
    /** @type {Filled[]} */
    const stages = order.stages.map((stage, at) => ({ ...stage, at, tasks: [] }));
    order.tasks.forEach((task, at) => stages[task.stage].tasks.push({ ...task, at }));
    /** @type {Map<number, Filled[]>} */
    const batches = new Map();
    for (const stage of stages) {
      batches.set(stage.batch, [...(batches.get(stage.batch) ?? []), stage]);
    }
    return h(
      "div",
      { class: "card", "data-key": "batches" },
      [...batches].map(([number, own]) => this.batch(order, log, number, own)),
    );
  }

  /** @param {Api.Order} order @param {Api.LogLine[]} log @param {number} number @param {Filled[]} stages */
  batch(order, log, number, stages) {
    const [key, tasks] = [`batch ${number}`, stages.flatMap((stage) => stage.tasks)];
    const isInUse = tasks.some((task) => needsAttention(task) || this.isOpen(`task ${task.at}`));
    const isOpen = this.isOpen(
      key,
      order.batches <= FEW_BATCHES || number === order.batch || isInUse,
    );
    const nodes = [...new Set(tasks.map((task) => task.node))];
    const title = [
      h("strong", {}, number > order.batches ? "Rollback" : `Batch ${number}`),
      h("span", {}, nodes.length > 3 ? count(nodes.length, "node") : nodes.join(", ")),
      h("span", { class: "aside" }, states(tasks)),
    ];
    return h(
      "section",
      { class: "batch", "data-key": key },
      h("h3", {}, this.toggle(key, isOpen, "", title)),
      isOpen && stages.map((stage) => this.stage(order, log, stage)),
    );
  }

  /** @param {Api.Order} order @param {Api.LogLine[]} log @param {Filled} stage */
  stage(order, log, { at, name, serial, tasks }) {
    const [key, isLong] = [`stage ${at}`, tasks.length > FEW_TASKS];
    const isPicked = (/** @type {Placed} */ task) => this.isOpen(`task ${task.at}`);
    const isWhole = this.isOpen(key);
    const shown = tasks.filter(
      (task, place) => isWhole || place < FEW_TASKS || needsAttention(task) || isPicked(task),
    );
    const chip = (/** @type {Placed} */ task) => {
      const [tone, word] = TASKS[task.state];
      const label = [task.node, " ", h("b", {}, word)];
      return this.toggle(`task ${task.at}`, isPicked(task), `task ${tone}`, label);
    };
    return h(
      "div",
      { class: "stage", "data-key": key, role: "group", "aria-label": name },
      h("div", {}, said(name), serial && aside("one at a time"), isLong && aside(states(tasks))),
      h(
        "div",
        { class: "buttons" },
        shown.map(chip),
        isLong &&
          this.toggle(key, isWhole, "", isWhole ? "Show fewer" : `Show all ${tasks.length}`),
      ),
      tasks.filter(isPicked).map((task) => taskLog(order, log, task)),
    );
  }

  /** @param {string} key */
  isOpen(key, byDefault = false) {
    return this.unfolded.get(key) ?? byDefault;
  }

  /** @param {string} key @param {boolean} isOpen @param {string} style @param {Child} label */
  toggle(key, isOpen, style, label) {
    const onclick = () => {
      this.unfolded.set(key, !isOpen);
      void refresh();
    };
    const state = { "data-key": key, "aria-expanded": String(isOpen) };
    return h("button", { class: style, ...state, onclick }, label);
  }
}

/** @param {Api.LogLine[]} lines */
export function logList(lines) {
  const item = (/** @type {Api.LogLine} */ { sequence, at, event, by, note }) => {
    const when = new Date(at);
    return h(
      "li",
      { "data-key": sequence },
      h("time", { datetime: at, title: when.toLocaleString() }, when.toLocaleTimeString()),
      h(
        "div",
        { class: "note" },
        h("b", {}, spaced(event)),
        by && ` by ${by}`,
        note && ": ",
        said(note),
      ),
    );
  };
  return h("ul", { class: "log" }, lines.map(item));
}

/** @param {Api.Task[]} tasks */
function states(tasks) {
  return tally(tasks.map((task) => TASKS[task.state][1]));
}

/** @param {Api.Order} order @param {Api.LogLine[]} log @param {Placed} task */
function taskLog(order, log, task) {
  const lines = log.filter((line) => line.task === task.at);
  return h(
    "div",
    { class: "task-log", "data-key": task.at },
    h(
      "div",
      { class: "buttons" },
      nodeLink(task.node),
      badge(...TASKS[task.state]),
      taskButtons(order, [task], task.node),
    ),
    lines.length ? logList(lines) : aside("This task has not begun."),
  );
}
