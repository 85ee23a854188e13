// What pages are made of.

import { session } from "./api.js";
import { h } from "./dom.js";
import { isName } from "./selectors.js";
import { serviceText } from "./services.js";
import { count, prose } from "./words.js";

/** @import { Child } from "./dom.js" */
/** @typedef {"good" | "busy" | "wait" | "drain" | "bad" | "quiet"} Tone */

/**
 * @typedef {object} View
 * @property {string} [title] In place of the page's name.
 * @property {Child} [actions] Drawn once, as are the controls.
 * @property {Child} [controls]
 * @property {string} [missing] Why its subject may be gone.
 * @property {(shared: {status: Api.Status, waiting: Api.AccessRequest[]}) => Promise<Child>} load
 */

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
  return h(
    "div",
    { class: "card empty" },
    h("h2", {}, title),
    next && h("p", {}, prose(next)),
    button,
  );
}

/** @param {Child[]} children */
export function aside(...children) {
  return h("div", { class: "aside" }, ...children);
}

/** Somebody's own words. Their direction cannot spill into what is around. @param {string | null | undefined} text */
export function said(text) {
  return !!text && h("bdi", { class: "said" }, text);
}

/** @param {string} name Or `tag:NAME`, or `*`. */
export function nodeLink(name) {
  if (name === "hub" || name === "*") return h("span", {}, name);
  const href = isName(name) ? `#/nodes/${name}` : `#/nodes?${name.replace(":", "=")}`;
  return h("a", { href }, name);
}

/** Each leads to the nodes that have it. @param {string[]} [tags] */
export function tagList(tags = []) {
  const item = (/** @type {string} */ tag) =>
    h("a", { class: "badge busy", href: `#/nodes?tag=${tag}` }, tag);
  return tags.length > 0 && h("span", { class: "tag-list" }, tags.map(item));
}

/** @param {string} text @param {string} label */
export function copyable(text, label) {
  const button = h("button", {}, label);
  button.onclick = () =>
    navigator.clipboard.writeText(text).then(
      () => (button.textContent = "Copied"),
      () => (button.textContent = "Select it to copy"),
    );
  return h("div", { class: "copyable" }, h("pre", { tabindex: 0 }, text), button);
}

/** @param {Child} source @param {Child} target @param {string} port */
export function route(source, target, port) {
  const arrow = h("span", { class: "arrow" }, " → ");
  return h("span", { class: "route" }, source, arrow, target, " ", h("code", {}, port));
}

/** @param {Routes.Path} path */
export function path({ sourceNodeId, targetNodeId, protocol, port }) {
  return route(nodeLink(sourceNodeId), nodeLink(targetNodeId), serviceText({ protocol, port }));
}

/** How many rows a list has, on all its pages. @param {number} total @param {string} noun @param {Child[]} more */
export function summary(total, noun, ...more) {
  return h("p", { class: "summary" }, h("strong", {}, count(total, noun)), more);
}

/** @param {string} noun */
export function noMatch(noun) {
  return empty(`No ${noun} matches`, "Try fewer words, or clear the filters above.");
}
