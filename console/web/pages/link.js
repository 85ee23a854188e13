// One Link, with every permit and block that decides it.

import { get, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { action, aside, badge, path } from "../lib/parts.js";
import { carries, isWide } from "../lib/services.js";
import { countdown, pathText } from "../lib/words.js";
import { blockTable } from "./blocks.js";
import { disable, disablePart, undo } from "./link-closing.js";
import { longPath } from "./link-path.js";
import { exactState } from "./link-state.js";
import { nodesFor, permitTable } from "./permits.js";

/** @param {string} id Of any of its records. @returns {import("../lib/parts.js").View} */
export function oneLink(id) {
  return {
    title: "Link",
    actions: h("a", { href: "#/links" }, "All Links"),
    missing:
      "An ephemeral node's Links are forgotten once it is removed. The audit keeps their history.",
    async load() {
      const link = await newest(await get("/links/{id}", { id }));
      const { permits = [], blocks = [] } = link;
      return [
        h(
          "div",
          { class: "top" },
          h("h2", {}, path(link), " ", badge(...exactState(link))),
          h(
            "div",
            { class: "buttons" },
            blocks.some((block) => block.kind === "disable" && carries(block, link)) &&
              may("link") &&
              action("Undo disable", () => undo({ id: link.id }, pathText(link))),
            link.desiredState === "Active" && [
              isWide(link) &&
                may("cut") &&
                action("Disable a port", () => disablePart(link), "danger"),
              may("cut") && action("Disable", () => disable(link), "danger"),
            ],
          ),
        ),
        link.desiredState === "Active" &&
          h("p", { class: "summary" }, link.expiresAt ? countdown(link.expiresAt) : "No end"),
        longPath(link),
        h("h2", {}, "Permits"),
        permits.length
          ? permitTable(permits, await nodesFor(permits))
          : aside("Nobody has a permit for this Link."),
        h("h2", {}, "Blocks"),
        blocks.length ? blockTable(blocks) : aside("Nothing blocks this Link."),
      ];
    },
  };
}

/** A Link that opens again gets a new record. @param {Api.Link} link @returns {Promise<Api.Link>} */
async function newest(link) {
  if (link.effective) return link;
  const { sourceNodeId, targetNodeId, protocol, port } = link;
  const carrying = await get("/links", { sourceNodeId, targetNodeId, protocol, port });
  const found = carrying.find((it) => it.effective && it.protocol === protocol && it.port === port);
  return found ? get("/links/{id}", { id: found.id }) : link;
}
