// Rights and their scopes, in words.

import { h } from "./dom.js";
import { aside } from "./parts.js";
import { serviceText } from "./services.js";
import { duration } from "./words.js";

/** @param {Api.ScopedRights[]} rights */
export function rightsList(rights) {
  if (!rights.length) return aside("nothing");
  return rights.map(({ may, scope }) => {
    const limits = scope ? limitsOf(scope) : "";
    return h("div", {}, may.join(", "), limits && aside(limits));
  });
}

/** It leaves out what has no limit. @param {Api.Scope} scope */
function limitsOf({ from = ["*"], to = ["*"], ports = [], maxSeconds }) {
  const ends = (/** @type {string} */ word, /** @type {string[]} */ nodes) =>
    !nodes.includes("*") && `${word} ${nodes.join(", ") || "no node"}`;
  const hasPorts = ports.length > 0 && ports.every(({ protocol }) => protocol !== "all");
  return [
    ends("from", from),
    ends("to", to),
    hasPorts && `on ${ports.map(serviceText).join(", ")}`,
    maxSeconds && `for up to ${duration(maxSeconds, 4)}`,
  ]
    .filter(Boolean)
    .join(" ");
}
