// Tells how a change went, in a strip below the page, where it neither covers nor moves a row.

import { byId, h } from "./dom.js";
import { count, hubProse, sentence } from "./words.js";

const GOOD_MS = 10_000;
const MOST_WARNINGS = 3;

/** Only good news goes away by itself. @param {"good" | "wait" | "bad"} tone @param {import("./dom.js").Child} content */
export function toast(tone, content) {
  const close = h("button", { "aria-label": "Dismiss" }, "×");
  const notice = h("div", { class: `toast ${tone}` }, h("div", {}, content), close);
  close.onclick = () => notice.remove();
  const all = byId("toasts");
  if (tone === "good") all.querySelector(".good")?.remove();
  all.append(notice);
  notice.scrollIntoView({ block: "nearest" });
  if (tone === "good") setTimeout(() => notice.remove(), GOOD_MS);
}

/** Passes on the hub's warnings. @param {object & {warnings?: string[]}} answer */
export function warn({ warnings = [] }) {
  if (warnings.length <= MOST_WARNINGS) {
    return warnings.forEach((warning) => toast("wait", hubProse(sentence(warning))));
  }
  const [first, ...rest] = warnings;
  const more = h("summary", {}, count(rest.length, "more warning"));
  const items = rest.map((warning) => h("li", {}, hubProse(sentence(warning))));
  toast("wait", [hubProse(sentence(first)), h("details", {}, more, h("ul", {}, items))]);
}
