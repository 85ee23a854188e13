import { param } from "../lib/address.js";
import { may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { menu, searchBox, toggle } from "../lib/filters.js";
import { action, empty } from "../lib/parts.js";
import { searchText } from "../lib/search.js";
import { oneLink } from "./link.js";
import { disableAll } from "./link-closing.js";
import { newLinkButton } from "./link-forms.js";
import { LinkList } from "./link-list.js";
import { STATES } from "./link-state.js";
import { permits } from "./permits.js";

/** @param {string} id @returns {import("../lib/parts.js").View} */
export function links(id) {
  if (id === "permits") return permits();
  if (id) return oneLink(id);
  const list = new LinkList("Links");
  const states = Object.entries(STATES).map(([state, [, name]]) => [state, name]);
  return {
    actions: [may("cut") && action("Disable all", disableAll, "danger"), newLinkButton()],
    controls: [
      searchBox("Search: tag:web -> db, or db:5432"),
      menu("State", "state", states),
      toggle("Show history", "history"),
      h("a", { href: "#/links/permits" }, "All permits"),
    ],
    async load({ status }) {
      const actualState = /** @type {Api.ActualState | null} */ (param("state"));
      const history = !!param("history") || actualState === "Disabled";
      return (await list.draw({ search: searchText(), actualState, history })) ?? nothing(status);
    },
  };
}

/** @param {Api.Status} status */
function nothing(status) {
  const past = param("history") ? "" : " “Show history” brings in those that have ended.";
  if (param("search") || param("state")) return empty("No Link matches", `Try fewer words.${past}`);
  if (!Object.values(status.nodes).some(Boolean)) {
    const next = h("a", { class: "button primary", href: "#/nodes" }, "Go to Nodes");
    return empty("No Links yet", "A Link joins two nodes, so add a node first.", next);
  }
  const how = "Nothing passes between nodes until you open one, here or with `smm link add`.";
  return empty("No Link is open", how + past, newLinkButton());
}
