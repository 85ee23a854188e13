// The Links that are ticked in a list.

import { all } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { attempt } from "../lib/forms.js";
import { refresh } from "../lib/live.js";
import { pathText } from "../lib/words.js";
import { disableMany } from "./link-bulk.js";

/** @param {Api.Link} link */
export function canClose(link) {
  return link.effective && link.desiredState === "Active";
}

export class LinkSelection {
  /** @type {Map<string, Api.Link>} */
  links = new Map();
  /** @type {Routes.Query<"/links">} */
  filter = {};

  /** Another search starts afresh, so that it hides nothing that is ticked. @param {Routes.Query<"/links">} filter */
  follow(filter) {
    if (JSON.stringify(filter) !== JSON.stringify(this.filter)) this.links = new Map();
    this.filter = filter;
  }

  /** @param {Api.Link} link */
  box(link) {
    const onchange = (/** @type {{target: HTMLInputElement}} */ { target }) => {
      if (target.checked) this.links.set(link.id, link);
      else this.links.delete(link.id);
      void refresh();
    };
    const state = { checked: this.links.has(link.id), "aria-label": `Select ${pathText(link)}` };
    return h("label", {}, h("input", { type: "checkbox", ...state, onchange }));
  }

  /** They are always there, so that the rows do not move. @param {Api.Link[]} rows @param {number} total */
  buttons(rows, total) {
    rows.filter((link) => !canClose(link)).forEach((link) => this.links.delete(link.id));
    const { links, filter } = this;
    const selectAll = async () => {
      const matching = await all("/links", { ...filter, history: false });
      matching.filter(canClose).forEach((link) => links.set(link.id, link));
    };
    const ifAny = (/** @type {() => unknown} */ work) => ({
      "aria-disabled": String(!links.size),
      onclick: () => links.size && work(),
    });
    const size = links.size.toLocaleString("en");
    const close = () => disableMany([...links.values()], (link) => links.delete(link.id));
    return h(
      "div",
      { class: "buttons selection" },
      h(
        "button",
        { onclick: () => attempt(selectAll) },
        total > rows.length ? "Select all pages" : "Select all",
      ),
      h(
        "button",
        ifAny(() => attempt(async () => links.clear())),
        "None",
      ),
      h("button", { class: "danger", ...ifAny(close) }, `Disable ${size} selected`),
    );
  }
}
