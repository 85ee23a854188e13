// One Link, with every permit and block that decides it.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { action, aside, badge, path } from "../lib/parts.js";
import { countdown, pathText } from "../lib/words.js";
import { blockTable } from "./blocks.js";
import { disable, undo } from "./link-closing.js";
import { shortState } from "./link-state.js";
import { permitTable } from "./permits.js";

/** @param {string} id Of any of its records. @returns {import("../lib/parts.js").View} */
export function oneLink(id) {
  return {
    title: "Link",
    actions: h("a", { href: "#/links" }, "All Links"),
    async load() {
      const link = await newest(await get("/links/{id}", { id }));
      const { permits = [], blocks = [] } = link;
      return [
        h(
          "div",
          { class: "top" },
          h("h2", {}, path(link), " ", badge(...shortState(link))),
          h(
            "div",
            { class: "buttons" },
            blocks.some((block) => block.kind === "disable") &&
              action("Undo disable", () => undo({ id: link.id }, pathText(link))),
            link.desiredState === "Active" && action("Disable", () => disable(link), "danger"),
          ),
        ),
        link.desiredState === "Active" &&
          h("p", { class: "summary" }, link.expiresAt ? countdown(link.expiresAt) : "No end"),
        h("h2", {}, "Permits"),
        permits.length ? permitTable(link, permits) : aside("Nobody has a permit for this Link."),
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
  const [found] = await get("/links", { sourceNodeId, targetNodeId, protocol, port, limit: 1 });
  return found ? get("/links/{id}", { id: found.id }) : link;
}
