// One Link, with every permit and block that decides it.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { aside, badge, path } from "../lib/parts.js";
import { countdown } from "../lib/words.js";
import { blockTable } from "./blocks.js";
import { shortState } from "./link-state.js";
import { permitTable } from "./permits.js";

/** @param {string} id Of any of its records. @returns {import("../lib/parts.js").View} */
export function oneLink(id) {
  return {
    title: "Link",
    actions: h("a", { href: "#/links" }, "All Links"),
    async load() {
      const link = await newest(await get(`/links/${id}`));
      const { permits = [], blocks = [] } = link;
      return [
        h("h2", {}, path(link), " ", badge(...shortState(link))),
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
  return found ? get(`/links/${found.id}`) : link;
}
