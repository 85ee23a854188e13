// Searches the lists that the hub does not, and reads the same forms as its search of Links.

import { param } from "./address.js";
import { get } from "./api.js";

/**
 * What a row can be found by. A node of `*`, or a protocol or port of `null`, stands for any.
 * @typedef {object} Facts
 * @property {string} [source]
 * @property {string} [target]
 * @property {boolean} [bothWays]
 * @property {string | null} [protocol]
 * @property {number | null} [port]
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
  const names = new Set([...ends, ...(await get("/agents")).map((node) => node.nodeId)]);
  const tests = terms(searchText()).map((term) => test(term, names));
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
    .replace(/(^|\s)(?!from:|to:)([\w-]+)(:\d+)(?=[\s/]|$)/g, " to:$2$3")
    .replace(/(to:[\w-]+):(\d+)/g, "$1 port:$2")
    .replace(/(?:port:)?(\d+)\/(tcp|udp)\b/g, "$2/$1")
    .replace(/\b(tcp|udp)\/(\d+)/g, "protocol:$1 port:$2")
    .split(/\s+/)
    .filter((term) => !["", "from:", "to:"].includes(term));
}

/** @param {string} term @param {Set<unknown>} names @returns {(row: Facts) => boolean} */
function test(term, names) {
  const [, field, value] = term.match(/^(from|to|protocol|port):(.+)/) ?? [];
  if (field === "from") return ({ source }) => source === value || source === "*";
  if (field === "to") return ({ target }) => target === value || target === "*";
  if (field === "protocol") return ({ protocol }) => protocol === value || protocol === null;
  if (field === "port") return ({ port }) => port === Number(value) || port === null;
  if (names.has(term)) return ({ source, target }) => source === term || target === term;
  return ({ source, target, protocol, port, words }) =>
    [source, target, protocol, port, ...words].join(" ").toLowerCase().includes(term);
}
