// Searches the lists that the hub does not, and reads the same forms as its search of Links.

import { param } from "./address.js";
import { get } from "./api.js";
import { matches, selectorsOf } from "./selectors.js";
import { carries } from "./services.js";

/**
 * What a row can be found by. An end may be a tag or `*`. A protocol or port of `null` is any.
 * @typedef {object} Facts
 * @property {string} [source]
 * @property {string} [target]
 * @property {boolean} [bothWays]
 * @property {string | null} [protocol]
 * @property {Api.PortRange} [port]
 * @property {unknown[]} words
 */

/** The address's search, with the arrow that the command line prints. */
export function searchText() {
  return param("search")?.replaceAll("→", "->") ?? "";
}

/** @template T @param {T[]} rows @param {(row: T) => Facts} describe */
export async function found(rows, describe) {
  if (!searchText()) return rows;
  const facts = rows.map(describe);
  const ends = facts.flatMap(({ source, target }) => [source, target]);
  const nodes = await get("/agents");
  const names = new Set([...ends, ...nodes.map((node) => node.nodeId)]);
  const tests = terms(searchText()).map((term) => test(term, names, nodes));
  const fits = (/** @type {Facts} */ row) => tests.every((passes) => passes(row));
  return rows.filter((_, at) => {
    const row = facts[at];
    return fits(row) || (row.bothWays && fits({ ...row, source: row.target, target: row.source }));
  });
}

/** @param {Routes.Path} path @param {unknown[]} words @returns {Facts} */
export function pathFacts({ sourceNodeId, targetNodeId, protocol, port }, ...words) {
  return { source: sourceNodeId, target: targetNodeId, protocol, port, words };
}

/** Spells `a -> b:22` as `from:a to:b port:22`. @param {string} text */
function terms(text) {
  return text
    .toLowerCase()
    .replace(/\.smm\b/g, "")
    .replace(/(\S*?)\s*->\s*(\S*)/, " from:$1 to:$2")
    .replace(
      /(^|\s)(?!from:|to:|tag:\d+(?:\s|$))((?:tag:)?[\w*-]+)(:\d[\d-]*)(?=[\s/]|$)/g,
      " to:$2$3",
    )
    .replace(/(to:(?:tag:|(?!tag:))[\w*-]+):(\d[\d-]*)/g, "$1 port:$2")
    .replace(/(?:port:)?(\d[\d-]*)\/(tcp|udp)\b/g, "$2/$1")
    .replace(/\b(tcp|udp)\/(\d[\d-]*)/g, "protocol:$1 port:$2")
    .split(/\s+/)
    .filter((term) => !["", "from:", "to:"].includes(term));
}

/** @param {string} term @param {Set<unknown>} names @param {Api.Node[]} nodes @returns {(row: Facts) => boolean} */
function test(term, names, nodes) {
  const [, field, value] = term.match(/^(from|to|protocol|port):(.+)/) ?? [];
  if (field === "protocol") return ({ protocol }) => isOf(protocol, value);
  if (field === "port") {
    return ({ protocol, port }) =>
      port !== undefined && protocol !== "ping" && carries({ port }, { port: value });
  }
  const isMeant = sharesNode(value ?? term, nodes);
  if (field === "from") return ({ source }) => isMeant(source);
  if (field === "to") return ({ target }) => isMeant(target);
  if (names.has(term) || term.startsWith("tag:")) {
    // A quarantine is written `* ↔ NODE`, and is about that node alone.
    return ({ source, target, bothWays }) =>
      [source, target].some((end) => !(bothWays && end === "*") && isMeant(end));
  }
  return ({ source, target, protocol, port, words }) =>
    [source, target, protocol, port, ...words].join(" ").toLowerCase().includes(term);
}

/** @param {Facts["protocol"]} own @param {string} protocol */
function isOf(own, protocol) {
  return own !== undefined && carries({ protocol: own }, { protocol });
}

/** Tells whether an end names a node that `selector` names. @param {string} selector @param {Api.Node[]} nodes */
function sharesNode(selector, nodes) {
  const own = nodes.filter((node) => matches(selector, node));
  const ends = new Set([selector, ...own.flatMap(selectorsOf)]);
  return (/** @type {string | undefined} */ end) =>
    !!end && (selector === "*" || ends.has(end) || end === "*");
}
