// What pages are made of.

import { list, queryString, session } from "./api.js";
import { h } from "./dom.js";
import { refresh } from "./live.js";
import { prose } from "./words.js";

/** @import { Child } from "./dom.js" */
/** @typedef {"good" | "busy" | "wait" | "bad" | "quiet"} Tone */

/**
 * @typedef {object} View
 * @property {string} [title] In place of the page's name.
 * @property {Child} [actions] Drawn once, as are the controls.
 * @property {Child} [controls]
 * @property {(shared: {status: Api.Status, waiting: Api.Request[]}) => Promise<Child>} load
 */

export const PAGE_ROWS = 50;

/**
 * @template T
 * @param {T[]} rows
 * @param {(row: T) => string | number} key
 * @param {Record<string, (row: T) => Child>} columns By heading. "Actions" holds buttons.
 */
export function table(rows, key, columns) {
  const shown = Object.entries(columns).filter(([name]) => name !== "Actions" || !session.readOnly);
  const style = (/** @type {string} */ name) => name.toLowerCase().replaceAll(" ", "-");
  const heading = (/** @type {string} */ name) =>
    h("th", { scope: "col", class: style(name) }, h("span", {}, name));
  const line = (/** @type {T} */ row) =>
    h(
      "tr",
      { "data-key": key(row) },
      shown.map(([name, cell]) => h("td", { "data-label": name, class: style(name) }, cell(row))),
    );
  return h(
    "div",
    { class: "card rows" },
    h(
      "table",
      {},
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          shown.map(([name]) => heading(name)),
        ),
      ),
      h("tbody", {}, rows.map(line)),
    ),
  );
}

/** Walks a list of the API, a page at a time. */
export class Pager {
  /** @type {string[]} */
  cursors = [];

  /** @param {string} path @param {import("./api.js").Query} query */
  constructor(path, query = {}) {
    this.path = path;
    this.query = { ...query, limit: PAGE_ROWS };
  }

  /** @returns {Promise<{rows: any[], buttons: Child}>} */
  async read() {
    const cursors = this.cursors;
    const { rows, next } = await list(this.path, { ...this.query, cursor: cursors.at(-1) });
    if (!rows.length && cursors.length) {
      this.cursors = cursors.slice(0, -1);
      return this.read();
    }
    const turn = (/** @type {string[]} */ to) => () => {
      this.cursors = to;
      void refresh();
    };
    const back = cursors.length > 0 && turn(cursors.slice(0, -1));
    return {
      rows,
      buttons: pageButtons(cursors.length + 1, back, !!next && turn([...cursors, next])),
    };
  }
}

/** @param {number} page @param {false | (() => void)} back @param {false | (() => void)} on */
export function pageButtons(page, back, on) {
  // A button that is `disabled` would drop the keyboard's focus.
  const turn = (/** @type {string} */ label, /** @type {typeof on} */ go) =>
    h("button", { "aria-disabled": String(!go), onclick: go || null }, label);
  return (
    (back || on) &&
    h(
      "nav",
      { class: "pager", "aria-label": "Paging" },
      turn("Previous", back),
      `Page ${page}`,
      turn("Next", on),
    )
  );
}

/** A button that changes something, which a read-only operator is not shown.
 * @param {string} label @param {(event: Event) => unknown} onclick @param {string} [style] */
export function action(label, onclick, style) {
  return !session.readOnly && h("button", { "data-key": label, class: style, onclick }, label);
}

/** @param {Tone} tone @param {string} text */
export function badge(tone, text) {
  return h("span", { class: `badge ${tone}` }, text);
}

/** @param {string} title @param {string} next What to do next. @param {Child} [button] */
export function empty(title, next, button) {
  return h("div", { class: "card empty" }, h("h3", {}, title), h("p", {}, prose(next)), button);
}

/** @param {Child[]} children */
export function aside(...children) {
  return h("div", { class: "aside" }, ...children);
}

/** Somebody's own words. Their direction cannot spill into what is around. @param {string | null} text */
export function said(text) {
  return !!text && h("bdi", { class: "said" }, text);
}

/** @param {string} name */
export function nodeLink(name) {
  return name === "hub" ? h("span", {}, name) : h("a", { href: `#/nodes/${name}` }, name);
}

/** @param {Child} source @param {Child} target @param {string} port */
export function route(source, target, port) {
  const arrow = h("span", { class: "arrow" }, " → ");
  return h("span", { class: "route" }, source, arrow, target, " ", h("code", {}, port));
}

/** @param {Api.Path} path */
export function path({ sourceNodeId, targetNodeId, protocol, port }) {
  return route(nodeLink(sourceNodeId), nodeLink(targetNodeId), `${protocol}/${port}`);
}

/**
 * A search box or a switch whose value is kept in the page's address.
 * @param {URLSearchParams} params @param {string} name @param {string} label
 * @param {"search" | "checkbox"} type @param {() => void} changed
 */
export function filter(params, name, label, type, changed) {
  const isSwitch = type === "checkbox";
  const input = isSwitch
    ? h("input", { type, name, role: "switch", checked: params.has(name) })
    : h("input", {
        type,
        name,
        value: params.get(name),
        placeholder: label,
        "aria-label": label,
        maxlength: 200,
      });
  let timer = 0;
  const apply = () => {
    if (!input.isConnected) return;
    const value = isSwitch ? input.checked && "1" : input.value.trim();
    if (value) params.set(name, value);
    else params.delete(name);
    history.replaceState(
      null,
      "",
      (location.hash.split("?")[0] || "#/") + queryString(Object.fromEntries(params)),
    );
    changed();
    void refresh();
  };
  input.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(apply, isSwitch ? 0 : 200);
  };
  return isSwitch ? h("label", { class: "switch" }, input, label) : input;
}
