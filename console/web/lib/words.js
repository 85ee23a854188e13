// Numbers, times and sentences as people read them.

import { session } from "./api.js";
import { h } from "./dom.js";
import { serviceText } from "./services.js";

const UUID = /[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}/;
const NAMED_UUID = new RegExp(
  `(?:(?:the )?\\b(request|grant|permit|Link) (?:with the id )?)?"?${UUID.source}"?`,
  "g",
);
const TIMESTAMP = /\d{4}-\d\d-\d\dT[\d:.]+Z/g;

/** The helper's, which the hub passes on. @type {Record<string, string | undefined>} */
const CODES = {
  "mesh.firewall-unavailable": "the firewall is unavailable",
  "mesh.node-not-activated": "a node has not joined",
};

/** @type {[string, number][]} */
const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
];

/** @param {number} n @param {string} noun */
export function count(n, noun) {
  return `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
}

/** As in "3 open, 1 failed". @param {string[]} words */
export function tally(words) {
  const times = (/** @type {string} */ word) => words.filter((other) => other === word).length;
  return [...new Set(words)].map((word) => `${times(word)} ${word}`).join(", ");
}

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${(n / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** In its largest units, as in "1h 30m". @param {number} seconds */
export function duration(seconds, units = 2) {
  const first = UNITS.findIndex(([, size]) => seconds >= size);
  if (first < 0) return "0s";
  let left = seconds;
  const parts = UNITS.slice(first, first + units).map(([unit, size]) => {
    const n = Math.floor(left / size);
    left -= n * size;
    return n ? `${n}${unit}` : "";
  });
  return parts.join(" ").trim();
}

/** @param {Routes.Path} path */
export function pathText(path) {
  return `${path.sourceNodeId} → ${path.targetNodeId} ${serviceText(path)}`;
}

/** As in "key web". @param {Api.KeyName} key */
export function keyText({ kind, name }) {
  return `${kind} ${name}`;
}

/** Shows what stands in backticks as code. @param {string} text */
export function prose(text) {
  return text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));
}

/** One of the hub's sentences, with the console's arrows, local times and no ids or codes. @param {string} text */
export function hubProse(text) {
  const plain = text.replace(NAMED_UUID, (_, noun) => (noun ? `that ${noun}` : "that one"));
  const worded = plain.replace(/mesh\.[a-z-]+/g, (code) => CODES[code] ?? code);
  return prose(worded.replace(TIMESTAMP, moment).replaceAll(" -> ", " → "));
}

/** @param {string} text */
export function hasId(text) {
  return UUID.test(text);
}

/** @param {unknown} error */
export function explain(error) {
  const { message, hint } = /** @type {Error & {hint?: string}} */ (error);
  // A command is of no use without its id.
  const parts = hint && !hasId(hint) ? [message, hint] : [message];
  return hubProse(parts.map(sentence).join(" "));
}

/** As in "left out", for `leftOut`. @param {string} name */
export function spaced(name) {
  return name.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`).trim();
}

/** The hub's own names for what it does by itself. @param {string} actor */
export function actorName(actor) {
  return actor === "smm:grant" ? "a grant" : actor.replace(/^smm:(.*)/, "the hub ($1)");
}

/** @param {string} at */
export function moment(at) {
  return new Date(at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
}

/** By the hub's clock. @param {string} at */
export function secondsUntil(at) {
  return (Date.parse(at) - Date.now() - session.skew) / 1000;
}

/** @param {string | null | undefined} at */
export function endText(at) {
  if (!at) return "has no end";
  const left = secondsUntil(at);
  return `ends in ${duration(left < 120 ? left : Math.round(left / 60) * 60)}, on ${moment(at)}`;
}

/** A node's status, where the API's word does not explain itself. @param {string} status */
export function statusName(status) {
  return { active: "without agent", reserved: "not joined" }[status] ?? status;
}

/** @param {string} at */
export function ago(at) {
  return clock("ago", at);
}

/** @param {string} at */
export function countdown(at) {
  return clock("left", at);
}

/** Moves every `ago` and `countdown` on. */
export function tick() {
  for (const time of document.querySelectorAll("time")) {
    const text = time.dataset.clock && reading(time.dataset.clock, time.dateTime);
    if (text && text !== time.textContent) time.textContent = text;
  }
}

/** @param {string} kind @param {string} at */
function clock(kind, at) {
  const title = new Date(at).toLocaleString();
  return h("time", { datetime: at, "data-clock": kind, title }, reading(kind, at));
}

/** @param {string} kind @param {string} at */
function reading(kind, at) {
  const ahead = secondsUntil(at);
  return kind === "ago" ? `${duration(-ahead, 1)} ago` : `${duration(ahead)} left`;
}

/** The hub's messages may begin with a name, so their first letter stays. @param {string} text */
export function sentence(text) {
  return (
    text.replace(/^(the|this|a|no|to) /, (word) => word[0].toUpperCase() + word.slice(1)) +
    (/[.?]$/.test(text) ? "" : ".")
  );
}
