// Controls whose values live in the page's address.

import { narrow, param } from "./address.js";
import { h } from "./dom.js";

const TYPING_MS = 200;

/** @param {string} label */
export function searchBox(label, name = "search") {
  const input = h("input", {
    type: "search",
    name,
    value: param(name),
    placeholder: label,
    "aria-label": label,
    autocapitalize: "none",
    maxlength: 200,
  });
  let timer = 0;
  input.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(
      () => input.isConnected && narrow({ [name]: input.value.trim() }),
      TYPING_MS,
    );
  };
  return input;
}

/** @param {string} label @param {string} name */
export function toggle(label, name) {
  const input = h("input", { type: "checkbox", name, role: "switch", checked: !!param(name) });
  input.onchange = () => narrow({ [name]: input.checked ? "1" : null });
  return h("label", { class: "switch" }, input, label);
}

/** @param {string} label @param {string} name @param {string[][]} options Values and their texts. */
export function menu(label, name, options) {
  const option = (/** @type {string[]} */ [value, text = value]) =>
    h("option", { value, selected: value === (param(name) ?? "") }, text);
  const select = h("select", { name }, option(["", "any"]), options.map(option));
  select.onchange = () => narrow({ [name]: select.value });
  return h("label", { class: "switch" }, label, select);
}

/** It shows local time. The address has UTC, so that it can be shared. @param {string} label @param {string} name */
export function timeBox(label, name) {
  const input = h("input", { type: "datetime-local", name });
  const at = new Date(param(name) ?? NaN);
  input.valueAsNumber = at.getTime() - at.getTimezoneOffset() * 60_000;
  input.onchange = () => narrow({ [name]: new Date(input.value).toJSON() });
  return h("label", { class: "switch" }, label, input);
}
