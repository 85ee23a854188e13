// The way that a direct Link's traffic takes now.

import { session } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { watchClosely } from "../lib/live.js";
import { aside, badge } from "../lib/parts.js";
import { hubProse, moment } from "../lib/words.js";

/** @type {Record<Api.Way, [import("../lib/parts.js").Tone, string]>} */
const WAYS = {
  direct: ["good", "direct"],
  hub: ["wait", "through the hub"],
  unknown: ["wait", "path unknown"],
};

/** For a list, which says more only of a detour. @param {Api.Link} link */
export function shortPath(link) {
  return shown(link, (path) => path.way !== "direct" && aside(hubProse(path.detail)));
}

/** @param {Api.Link} link */
export function longPath(link) {
  const { direct, directUntil } = link;
  return (
    direct && [
      h("h2", {}, "Path"),
      shown(link, ({ detail, fix }) => [
        aside(hubProse(detail)),
        fix && aside("Fix: ", hubProse(fix)),
      ]),
      directUntil && aside(`Its direct permits end at ${moment(directUntil)}.`),
    ]
  );
}

/**
 * A page that is in doubt hides `.while-fresh`, and shows `.while-stale` instead.
 * @param {Api.Link} link @param {(path: Api.PathInUse) => import("../lib/dom.js").Child} more
 */
function shown({ direct, path }, more) {
  if (!direct) return null;
  if (!path || session.isOutage) return aside("asked to be direct");
  watchClosely();
  return h(
    "div",
    { class: "path-in-use" },
    h("div", { class: "while-fresh" }, badge(...WAYS[path.way]), more(path)),
    h("div", { class: "while-stale" }, badge(...WAYS.unknown)),
  );
}
