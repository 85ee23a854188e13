// The blocks that stand, and how each is lifted.

import { change } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ask, reasonField, toast } from "../lib/forms.js";
import { Pager, action, aside, badge, empty, nodeLink, said, table } from "../lib/parts.js";
import { ago } from "../lib/words.js";
import { warn } from "./link-forms.js";

const STOPS = { all: "every permit", file: "the policy file's permit", grant: "a grant" };

/** @returns {import("../lib/parts.js").View} */
export function blocks() {
  const pager = new Pager("/blocks");
  return {
    async load() {
      const { rows, buttons } = await pager.read();
      if (!rows.length) {
        return empty("Nothing is blocked", "A disable, a quarantine or a drain makes a block.");
      }
      const summary = "A block stands until somebody lifts it. The oldest is first.";
      return [h("p", { class: "summary" }, summary), blockTable(rows), buttons];
    },
  };
}

/** @param {Api.Block[]} rows */
export function blockTable(rows) {
  return table(rows, key, {
    Link: covered,
    Kind: (block) => [badge("wait", block.kind), aside(`stops ${STOPS[block.stops]}`)],
    Since: (block) => [ago(block.createdAt), aside("by ", said(block.owner))],
    Reason: (block) => said(block.reason),
    Until: (block) => h("code", {}, block.undo),
    Actions(block) {
      const way = lifting(block);
      return way && action("Lift", () => lift(block, way));
    },
  });
}

/** @param {Api.Block} block */
function key({ kind, source, target, protocol, port, stops, grant, order }) {
  return [kind, source, target, protocol, port, stops, grant, order].join(" ");
}

/** @param {Api.Block} block */
function covered({ source, target, protocol, port, bothWays, exceptFrom, exceptPort }) {
  const end = (/** @type {string} */ name) => (name === "*" ? "any node" : nodeLink(name));
  const ports = [protocol, port].filter(Boolean).join("/");
  return [
    h(
      "span",
      { class: "route" },
      end(source),
      h("span", { class: "arrow" }, bothWays ? " ↔ " : " → "),
      end(target),
      ports && [" ", h("code", {}, ports)],
    ),
    exceptFrom && aside(`except from ${exceptFrom.join(", ")}`),
    !!exceptPort && aside(`except port ${exceptPort}`),
  ];
}

/** @typedef {{text: string, route: string, body?: object}} Lifting */

/** `null` for those that only root on the hub can lift. @param {Api.Block} block @returns {Lifting | null} */
function lifting({ kind, source, target, protocol, port, grant, order }) {
  if (kind === "root" || kind === "cut") return null;
  if (grant) {
    return { text: "The grant approves requests again.", route: `/grants/${grant}/resume` };
  }
  if (kind === "quarantine") {
    return {
      text: `This releases ${target}. Its Links open again, and its logins are let in.`,
      route: `/agents/${target}/release`,
    };
  }
  if (order) {
    return {
      text: `This rolls back change ${order}, on every node that it has touched.`,
      route: `/changes/${order}/steer`,
      body: { command: "rollback" },
    };
  }
  if (source === "*") {
    return {
      text: `This also lifts each disable's block on the policy file's Links from or to ${target}.`,
      route: "/links/release",
      body: { select: { node: target } },
    };
  }
  const links = { sourceNodeId: source, targetNodeId: target, protocol, ports: [port] };
  return {
    text: "The Link opens if the policy file wants it, now or later.",
    route: "/links/release",
    body: { select: { links } },
  };
}

/** @param {Api.Block} block @param {Lifting} way */
function lift({ kind, owner }, { text, route, body }) {
  ask({
    title: `Lift the ${kind} by ${owner}`,
    text,
    fields: reasonField(),
    verb: "Lift",
    submit: async ({ reason }) => {
      const { warnings = [], state } = await change(route, { ...body, reason });
      warn({ warnings });
      toast("good", state === "rollingBack" ? "The rollback has begun." : "The block is lifted.");
    },
  });
}
