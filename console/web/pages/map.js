// The Overview's picture: the whole mesh, or the node or group in focus and what it is linked with.

import { go, param } from "../lib/address.js";
import { queryString, session } from "../lib/api.js";
import { byId, h } from "../lib/dom.js";
import { aside, nodeLink, route } from "../lib/parts.js";
import { count, statusName, tally } from "../lib/words.js";
import { grouped, membersOf } from "../pictures/groups.js";
import { meshPicture } from "../pictures/mesh.js";
import { toneOf } from "./node.js";

/** @import { Group } from "../pictures/groups.js" */
/** @import { Arrow, Dot } from "../pictures/mesh.js" */

const MOST_DOTS = 24;
const MOST_IN_FOCUS = 20;
const LEAST_AROUND = 12;
const MOST_LINES = 100;
/** A group has the first of these that one of its nodes has. */
const WORST_FIRST = ["bad", "wait", "good", "quiet"];

/** @param {Api.Node[]} nodes @param {Api.Pair[]} pairs */
export function map(nodes, pairs) {
  const byName = new Map(nodes.map((node) => [node.nodeId, node]));
  const hub = pairs.some((pair) => pair.targetNodeId === "hub") ? ["hub"] : [];
  const names = [...byName.keys(), ...hub].sort();
  const focus = membersOf(names, param("focus") ?? "");
  const inFocus = new Set(focus);
  const shown = focus.length
    ? pairs.filter((pair) => inFocus.has(pair.sourceNodeId) || inFocus.has(pair.targetNodeId))
    : pairs;
  const linked = new Set(shown.flatMap((pair) => [pair.sourceNodeId, pair.targetNodeId]));
  const others = names.filter((name) => !focus.length || (linked.has(name) && !inFocus.has(name)));
  const inner = grouped(focus, MOST_IN_FOCUS);
  const groups = [...inner, ...grouped(others, Math.max(LEAST_AROUND, MOST_DOTS - inner.length))];
  const dots = groups.map((group) => dot(group, byName, inner.includes(group)));
  const dotOf = new Map(groups.flatMap((it, at) => it.members.map((name) => [name, dots[at]])));
  const arrows = joined(shown, dotOf);
  const between = arrows.filter(({ from, to }) => from !== to);
  const hasGroups = dots.some((dot) => dot.nodes > 1);
  return h(
    "section",
    { class: "card map", "data-key": "map" },
    h("div", { class: "picture" }, meshPicture(dots, between, room())),
    h(
      "div",
      { class: "side" },
      chooser(names, focus),
      focus.length > 0 &&
        h("button", { onclick: () => go({ focus: null }) }, "Show the whole mesh"),
      focus.length > 0 ? neighbours(arrows) : hint(pairs.length > 0, hasGroups),
      legend(hasGroups),
    ),
  );
}

function room() {
  const width = byId("main").clientWidth;
  return width > 860 ? Math.min(width, 1232) - 360 : width - 36;
}

/** @param {Group} group @param {Map<string, Api.Node>} byName @param {boolean} isFocus @returns {Dot} */
function dot({ key, name, members }, byName, isFocus) {
  const nodes = members.flatMap((member) => byName.get(member) ?? []);
  const tone = WORST_FIRST.find((tone) => nodes.some((node) => toneOf(node) === tone)) ?? "hub";
  const status = tally(nodes.map((node) => statusName(node.status))) || "this hub";
  return { key, name, nodes: members.length, tone, status, isFocus };
}

/** One arrow for all the pairs between two dots. @param {Api.Pair[]} pairs @param {Map<string, Dot>} dotOf @returns {Arrow[]} */
function joined(pairs, dotOf) {
  const ends = (/** @type {Api.Pair} */ pair) =>
    [pair.sourceNodeId, pair.targetNodeId].map((name) => dotOf.get(name));
  const alike = Map.groupBy(pairs, (pair) => String(ends(pair).map((end) => end?.key)));
  return [...alike.values()].flatMap((some) => {
    const [from, to] = ends(some[0]);
    return from && to ? { from, to, ...appearance(some) } : [];
  });
}

/** @param {Api.Pair[]} pairs */
function appearance(pairs) {
  const sum = (/** @type {"links" | "open" | "draining" | "drifted" | "partial"} */ field) =>
    pairs.reduce((total, pair) => total + (pair[field] ?? 0), 0);
  const [links, draining, drifted] = [sum("links"), sum("draining"), sum("drifted")];
  const open = session.isOutage ? 0 : sum("open");
  const ports = pairs[0].firstPort + (links > 1 ? ` +${links - 1}` : "");
  const counts = { open, draining, drifted, closed: links - open - draining - drifted };
  const parts = Object.entries(counts).flatMap(([word, n]) => (n ? `${n} ${word}` : []));
  const partial = open && sum("partial");

  const passing = drifted ? "bad" : draining ? "drain" : open ? "open" : "wait";
  return {
    tone: session.isOutage ? "quiet" : passing,
    label: (pairs.length > 1 ? count(links, "Link") : ports) + (partial ? ", partly closed" : ""),
    detail: parts.join(", "),
  };
}

/** @param {string[]} names @param {string[]} focus */
function chooser(names, focus) {
  const chosen = focus.length > 1 ? (param("focus") ?? "") : (focus[0] ?? "");
  const option = (/** @type {string} */ value, text = value) =>
    h("option", { value, "data-key": value, selected: value === chosen }, text);
  return h(
    "label",
    {},
    "Show the Links of",
    h(
      "select",
      { id: "chosen", onchange: (event) => go({ focus: event.target.value }) },
      option("", "All nodes"),
      focus.length > 1 && option(chosen, `${focus[0]} to ${focus.at(-1)}`),
      names.map((name) => option(name)),
    ),
  );
}

/** @param {Arrow[]} arrows */
function neighbours(arrows) {
  if (!arrows.length) return aside("No Link leads from here or to here.");
  const end = (/** @type {Dot} */ dot) => (dot.nodes > 1 ? dot.name : nodeLink(dot.name));
  const line = (/** @type {Arrow} */ { from, to, label, tone, detail }) =>
    h("li", {}, route(end(from), end(to), label), tone !== "open" && aside(detail));
  const focus = param("focus") ?? "";
  return [
    h("ul", { class: "neighbours", tabindex: 0 }, arrows.slice(0, MOST_LINES).map(line)),
    arrows.length > MOST_LINES &&
      aside(`Pick a smaller group for the other ${arrows.length - MOST_LINES}.`),
    !focus.includes("..") &&
      h("a", { href: `#/links${queryString({ search: focus })}` }, `Every Link of ${focus}`),
  ];
}

/** @param {boolean} hasLinks @param {boolean} hasGroups */
function hint(hasLinks, hasGroups) {
  if (!hasLinks) return aside("Nothing passes between these nodes until you open a Link.");
  return aside(
    "An arrow points from the node that may connect. ",
    hasGroups ? "Pick a group to look inside it." : "Pick a node to see its Links alone.",
  );
}

/** @param {boolean} hasGroups */
function legend(hasGroups) {
  const key = (/** @type {string} */ style, /** @type {string} */ text) =>
    h("li", { class: style }, text);
  return h(
    "ul",
    { class: "legend" },
    key("good", `online, or ${statusName("active")}`),
    key("bad", "offline"),
    key("wait", "quarantined"),
    key("quiet", statusName("reserved")),
    hasGroups && key("good group", "a group, coloured as its worst node"),
    key("stroke open", "open"),
    key("stroke wait", "waiting or blocked"),
    key("stroke drain", "draining"),
    key("stroke bad", "drifted"),
    session.isOutage && key("stroke quiet", "closed, as is the whole mesh"),
  );
}
