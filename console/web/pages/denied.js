import { all, get, may, Problem, session } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { searchBox } from "../lib/filters.js";
import { ownPage } from "../lib/paging.js";
import { aside, badge, empty, noMatch, nodeLink, route, summary } from "../lib/parts.js";
import { found } from "../lib/search.js";
import { oneTap } from "../lib/stray-taps.js";
import { table } from "../lib/table.js";
import { ago, hubProse, sentence } from "../lib/words.js";
import { open } from "./link-forms.js";

const ALLOWED_SECONDS = 30 * 60;

/** @returns {import("../lib/parts.js").View} */
export function denied() {
  return {
    controls: searchBox("Search: web -> db, or db:5432"),
    async load() {
      const [refused, gaps] = await read();
      return [
        gaps.length > 0 && unknown(gaps),
        refused.length ? await attempts(refused) : none(gaps),
      ];
    },
  };
}

/** @returns {Promise<[Api.Denied[], string[]]>} */
async function read() {
  try {
    const { gaps } = await get("/denied/gaps");
    return [session.isOutage ? [] : await all("/denied", {}), gaps];
  } catch (error) {
    if (!(error instanceof Problem && error.status === 503)) throw error;
    return [[], ["The hub cannot read its firewall, which counts them. `smm doctor` says why."]];
  }
}

/** @param {string[]} gaps */
function unknown(gaps) {
  const items = gaps.map((gap) => h("li", {}, hubProse(sentence(gap))));
  const heading = h("strong", {}, "This list may be missing attempts");
  return h("div", { class: "card caveat wait", "data-key": "gaps" }, heading, h("ul", {}, items));
}

/** @param {string[]} gaps */
function none(gaps) {
  return empty(
    gaps.length ? "No refused attempt is known" : "Nothing was refused in the last hour",
    "Try the connection that you need. If no Link lets it pass, it appears here, and one click allows it.",
  );
}

/** @param {Api.Denied[]} refused */
async function attempts(refused) {
  const matching = await found(refused, (row) => ({
    source: row.sourceNodeId ?? row.sourceAddress,
    target: row.targetNodeId ?? row.targetAddress,
    protocol: row.protocol,
    port: row.port,
    words: [row.sourceAddress, row.targetAddress],
  }));
  if (!matching.length) return noMatch("attempt");
  // One click opens a Link, so a node must not be able to move its row up by trying again.
  matching.sort(
    (a, b) => Date.parse(a.firstAt) - Date.parse(b.firstAt) || key(a).localeCompare(key(b)),
  );
  const { rows, buttons } = ownPage(matching);
  return [
    summary(matching.length, "path", " refused in the last hour. New ones join at the end."),
    table("Refused attempts", rows, key, {
      Path: (row) =>
        route(
          end(row.sourceNodeId, row.sourceAddress),
          end(row.targetNodeId, row.targetAddress),
          `${row.protocol}/${row.port}`,
        ),
      Attempts: (row) => row.attempts.toLocaleString("en"),
      First: (row) => ago(row.firstAt),
      Last: (row) => ago(row.lastAt),
      Now: (row) => (row.allowedNow ? badge("good", "allowed") : badge("quiet", "closed")),
      Actions: allow,
    }),
    buttons,
  ];
}

/** @param {Api.Denied} row */
function key(row) {
  return [
    row.sourceNodeId,
    row.sourceAddress,
    row.targetNodeId,
    row.targetAddress,
    row.protocol,
    row.port,
  ].join(" ");
}

/** @param {string | null | undefined} name @param {string} address */
function end(name, address) {
  return name ? nodeLink(name) : address;
}

/** @param {Api.Denied} row */
function allow({ sourceNodeId, targetNodeId, protocol, port, allowedNow }) {
  if (allowedNow) return null;
  if (!sourceNodeId || !targetNodeId) return aside("no node has this address");
  const links = { sourceNodeId, targetNodeId, protocol, ports: [port] };
  return (
    may("link") &&
    oneTap("Allow for 30 minutes", () =>
      open(links, ALLOWED_SECONDS, "allowed from the Denied page"),
    )
  );
}
