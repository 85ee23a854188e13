// What every page says of the hub, above its own content.

import { serviceText } from "./services.js";
import { count } from "./words.js";

/** @typedef {[import("./parts.js").Tone, string]} Notice */

const MOST_BLOCKS = 3;

/** @type {Record<string, string | undefined>} */
const FIREWALL = {
  unavailable:
    "The firewall is unavailable, so no Link carries traffic. `sudo smm-firewall status` on the hub says why.",
  disabled:
    "The mesh is disabled, so no Link carries traffic. `sudo smm-firewall enable` on the hub undoes that.",
};

/** @param {Api.Status} status @returns {Notice[]} */
export function noticesOf({ firewall, faults = [], blocks = [] }) {
  const outage = FIREWALL[firewall];
  const sentences = faults.map((fault) => `${fault[0].toUpperCase()}${fault.slice(1)}.`);
  /** @type {Notice[]} */
  const notices = [...(outage ? [outage] : []), ...sentences].map((text) => ["bad", text]);
  return blocks.length ? [...notices, ["wait", blocked(blocks)]] : notices;
}

/** @param {Api.RootBlock[]} blocks */
function blocked(blocks) {
  const names = blocks
    .slice(0, MOST_BLOCKS)
    .map((block) =>
      "link" in block
        ? `${block.link.source} → ${block.link.target} ${serviceText(block.link)}`
        : `every Link of ${block.node}`,
    );
  const rest = blocks.length - names.length;
  const more = rest ? `, with ${count(rest, "more block")}` : "";
  return `Root has blocked ${names.join(", ")}${more}. Only \`sudo smm-firewall unblock\` on the hub lifts that.`;
}
