// The fields of dialogs.

import { get } from "./api.js";
import { h } from "./dom.js";
import { duration } from "./words.js";

/** @import { Attributes, Child } from "./dom.js" */

const LIFETIMES = [300, 1800, 3600, 8 * 3600, 86400, 7 * 86400, 30 * 86400];

/** @param {string} label @param {string} name @param {Attributes} [attributes] */
export function field(label, name, attributes) {
  const plain = { autocomplete: "off", autocapitalize: "none", spellcheck: "false" };
  return h("label", {}, label, h("input", { name, ...plain, ...attributes }));
}

export function reasonField() {
  return field("Reason (optional)", "reason", { maxlength: 500 });
}

/** @param {string} label @param {string} name @param {string[][]} options Values and their texts. */
export function choice(label, name, options, chosen = "") {
  const option = (/** @type {string[]} */ [value, text = value]) =>
    h("option", { value, selected: value === chosen }, text);
  return h("label", {}, label, h("select", { name, required: true }, options.map(option)));
}

/**
 * A choice of `seconds`, which are "never" for no end.
 * @param {string} label @param {{chosen: number, most?: number, endless?: boolean}} terms
 */
export function lifetimeField(label, { chosen, most = Infinity, endless }) {
  const all = [...new Set([...LIFETIMES, chosen])].filter((n) => n <= most).sort((a, b) => a - b);
  const options = all.map((seconds) => [String(seconds), duration(seconds, 4)]);
  return choice(
    label,
    "seconds",
    endless ? [...options, ["never", "No end"]] : options,
    String(chosen),
  );
}

/** The source, the target, the protocol and `port`. @param {Child} port */
export async function pathFields(port) {
  const nodes = await get("/agents");
  const names = [["", "Choose a node"], ...nodes.map((node) => [node.nodeId])];
  return h(
    "div",
    { class: "two" },
    choice("From", "sourceNodeId", names),
    choice("To", "targetNodeId", [...names, ["hub"]]),
    port,
    choice("Protocol", "protocol", [
      ["tcp", "TCP"],
      ["udp", "UDP"],
    ]),
  );
}

/** What was chosen in `pathFields`. @param {Record<string, string>} values */
export function chosenEnds({ sourceNodeId, targetNodeId, protocol }) {
  return { sourceNodeId, targetNodeId, protocol: /** @type {Api.Protocol} */ (protocol) };
}
