// The fields of dialogs.

import { get } from "./api.js";
import { h } from "./dom.js";
import { tagsOf } from "./selectors.js";
import { hasPorts } from "./services.js";
import { duration } from "./words.js";

/** @import { Attributes } from "./dom.js" */

const PROTOCOLS = { tcp: "TCP", udp: "UDP", ping: "Ping", all: "All ports, and ping" };
const LIFETIMES = [300, 1800, 3600, 8 * 3600, 86400, 7 * 86400, 30 * 86400];

/** @param {string} label @param {string} name @param {Attributes} [attributes] */
export function field(label, name, attributes) {
  const plain = { autocomplete: "off", autocapitalize: "none", spellcheck: "false" };
  return h("label", {}, label, h("input", { name, ...plain, ...attributes }));
}

export function reasonField() {
  return field("Reason (optional)", "reason", { maxlength: 500 });
}

export function directField() {
  return tickField("Direct: from node to node, where that is possible", "direct");
}

/** Its value is missing unless it is ticked. @param {string} label @param {string} name */
export function tickField(label, name) {
  return h("label", { class: "switch" }, h("input", { type: "checkbox", name }), label);
}

/** What was typed with commas or spaces between. @param {string} text */
export function listed(text) {
  return text.split(/[\s,]+/).filter(Boolean);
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

/** The source, the target, and `serviceFields`. @param {string} label @param {string} placeholder */
export async function pathFields(label, placeholder) {
  const nodes = await get("/agents");
  const groups = [...tagsOf(nodes).map((tag) => `tag:${tag}`), "*"];
  const end = (
    /** @type {string} */ label,
    /** @type {string} */ name,
    /** @type {string[]} */ names,
  ) => [
    field(label, name, { required: true, list: name, placeholder: "Node, tag:NAME or *" }),
    h(
      "datalist",
      { id: name },
      [...groups, ...names].map((value) => h("option", { value })),
    ),
  ];
  const sources = nodes.filter((node) => !node.resource).map((node) => node.nodeId);
  return [
    h(
      "div",
      { class: "two" },
      end("From", "sourceNodeId", sources),
      end("To", "targetNodeId", [...nodes.map((node) => node.nodeId), "hub"]),
    ),
    serviceFields(label, placeholder, ["tcp", "udp", "ping", "all"]),
  ];
}

/**
 * A protocol, and the ports of one that has any. `chosenService` reads them.
 * @param {string} label @param {string} placeholder @param {Api.Protocol[]} protocols
 */
export function serviceFields(label, placeholder, protocols) {
  const ports = field(label, "ports", { required: true, placeholder });
  const protocol = choice(
    "Protocol",
    "protocol",
    protocols.map((it) => [it, PROTOCOLS[it]]),
  );
  protocol.oninput = ({ target }) => {
    const { value } = /** @type {HTMLSelectElement} */ (target);
    ports.querySelector("input")?.toggleAttribute("disabled", !hasPorts(value));
  };
  return h("div", { class: "two" }, ports, protocol);
}
