import { h } from "../lib/dom.js";
import { Pager, aside, badge, empty, nodeLink, route, table } from "../lib/parts.js";
import { oneTap } from "../lib/stray-taps.js";
import { ago } from "../lib/words.js";
import { open } from "./link-forms.js";

const ALLOWED_SECONDS = 30 * 60;

/** @returns {import("../lib/parts.js").View} */
export function denied() {
  const pager = new Pager("/denied");
  /** @type {Api.Denied[]} */
  let shown = [];
  return {
    async load() {
      /** @type {{rows: Api.Denied[], buttons: import("../lib/dom.js").Child}} */
      const { rows, buttons } = await pager.read();
      if (!rows.length) {
        return empty(
          "Nothing was refused in the last hour",
          "Try the connection that you need. If no Link lets it pass, it appears here, and one click allows it.",
        );
      }
      shown = steadied(shown, rows);
      return [
        h(
          "p",
          { class: "summary" },
          "Attempts that the hub refused in the last hour. New ones join at the end.",
        ),
        table(shown, key, {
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
    },
  };
}

/**
 * One click opens a Link, so a node must not be able to push its row under the pointer. Rows keep
 * their order, and none comes or goes while the pointer is among the buttons.
 * @param {Api.Denied[]} before @param {Api.Denied[]} now
 */
function steadied(before, now) {
  const fresh = new Map(now.map((row) => [key(row), row]));
  if (matchMedia("(hover: hover)").matches && document.querySelector("td.actions:hover")) {
    return before.map((row) => fresh.get(key(row)) ?? row);
  }
  return [...new Set([...before.flatMap((row) => fresh.get(key(row)) ?? []), ...now])];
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

/** @param {string | null} name @param {string} address */
function end(name, address) {
  return name ? nodeLink(name) : address;
}

/** @param {Api.Denied} row */
function allow({ sourceNodeId, targetNodeId, protocol, port, allowedNow }) {
  if (allowedNow) return null;
  if (!sourceNodeId || !targetNodeId) return aside("no node has this address");
  const links = { sourceNodeId, targetNodeId, protocol, ports: [port] };
  return oneTap("Allow for 30 minutes", () =>
    open(links, ALLOWED_SECONDS, "allowed from the Denied page"),
  );
}
