// The blocks that stand, and how each is lifted.

import { param } from "../lib/address.js";
import { all, change, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { reasonField } from "../lib/fields.js";
import { menu, searchBox } from "../lib/filters.js";
import { ask } from "../lib/forms.js";
import { ownPage } from "../lib/paging.js";
import { action, aside, badge, empty, noMatch, nodeLink, said, summary } from "../lib/parts.js";
import { found } from "../lib/search.js";
import { serviceText } from "../lib/services.js";
import { table } from "../lib/table.js";
import { toast } from "../lib/toasts.js";
import { actorName, ago } from "../lib/words.js";
import { undo } from "./link-closing.js";

/** @type {Api.BlockKind[]} */
const KINDS = ["disable", "never", "quarantine", "drain", "replace", "root", "cut"];
const STOPS = {
  all: "every permit",
  file: "the policy file's permit, and older, wider ones",
  grant: "a grant",
};

/** @returns {import("../lib/parts.js").View} */
export function blocks() {
  const kinds = KINDS.map((kind) => [kind]);
  return {
    actions: may("link") && action("Undo “Disable all”", () => undo("all", "every Link")),
    controls: [searchBox("Search by Link, owner or reason"), menu("Kind", "kind", kinds)],
    async load() {
      const standing = await all("/blocks", {});
      if (!standing.length) {
        return empty(
          "Nothing is blocked",
          "A disable, a quarantine, a drain or a `never` rule makes a block.",
        );
      }
      const ofKind = standing.filter(({ kind }) => kind === (param("kind") ?? kind));
      const matching = await found(ofKind, (block) => ({
        ...block,
        protocol: block.protocol ?? null,
        port: block.port ?? null,
        words: [block.kind, block.owner, block.reason],
      }));
      if (!matching.length) return noMatch("block");
      const { rows, buttons } = ownPage(matching);
      const rule = ". A block stands until somebody lifts it. The oldest is first.";
      return [summary(matching.length, "block", rule), blockTable(rows), buttons];
    },
  };
}

/** @param {Api.ListedBlock[]} rows */
export function blockTable(rows) {
  return table("Blocks", rows, key, {
    Link: covered,
    Kind: (block) => [
      badge(block.kind === "drain" ? "drain" : "wait", block.kind),
      aside(`stops ${STOPS[block.stops]}`),
      block.file && aside(`in the policy file ${block.file}`),
    ],
    Since: (block) => [ago(block.createdAt), aside("by ", said(actorName(block.owner)))],
    Reason: (block) => said(block.reason),
    Until: (block) => h("code", {}, block.undo),
    Actions(block) {
      const way = lifting(block);
      return (
        way &&
        may(block.kind === "quarantine" ? "admin" : block.order ? "apply" : "link") &&
        action("Lift", () => lift(block, way))
      );
    },
  });
}

/** @param {Api.ListedBlock} block */
function key({ kind, source, target, protocol, port, stops, grant, order, file }) {
  return [kind, source, target, protocol, port, stops, grant, order, file].join(" ");
}

/** @param {Api.ListedBlock} block */
function covered({ source, target, protocol, port, bothWays, exceptFrom, exceptPort }) {
  const end = (/** @type {string} */ name) => (name === "*" ? "any node" : nodeLink(name));
  const ports = serviceText({ protocol, port });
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

/** @typedef {{text: string, request: (reason: string) => import("../lib/api.js").Change<object>}} Lifting */

/** `null` for those that only root on the hub, or a policy file, can lift. @param {Api.ListedBlock} block @returns {Lifting | null} */
function lifting({ kind, source, target, protocol, port, grant, order }) {
  if (kind === "root" || kind === "cut" || kind === "never") return null;
  if (grant) {
    return {
      text: "The grant approves requests again.",
      request: (reason) => change("/grants/{id}/resume", { id: grant, reason }),
    };
  }
  if (kind === "quarantine") {
    return {
      text: `This releases ${target}. Its Links open again, its logins are let in, and a key that was suspended with it works again.`,
      request: (reason) => change("/agents/{id}/release", { id: target, reason }),
    };
  }
  if (order) {
    return {
      text: `This rolls back change ${order}, on every node that it has touched.`,
      request: (reason) =>
        change("/changes/{id}/steer", { id: order, command: "rollback", reason }),
    };
  }
  if (!protocol) {
    return {
      text: `This also lifts each disable's block on the policy file's Links from or to ${target}.`,
      request: (reason) => change("/links/release", { select: { node: target }, reason }),
    };
  }
  const links = { sourceNodeId: source, targetNodeId: target, protocol, ports: port ? [port] : [] };
  return {
    text: "It opens if the policy file or a wider permit wants it, now or later.",
    request: (reason) => change("/links/release", { select: { links }, reason }),
  };
}

/** @param {Api.ListedBlock} block @param {Lifting} way */
function lift({ kind, owner, order }, { text, request }) {
  ask({
    title: `Lift the ${kind} by ${actorName(owner)}`,
    text,
    fields: reasonField(),
    verb: "Lift",
    request: ({ reason }) => request(reason),
    done: () => toast("good", order ? "The rollback has begun." : "The block is lifted."),
  });
}
