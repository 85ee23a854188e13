import { get, session } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { refresh } from "../lib/live.js";
import { Pager, action, aside, badge, empty, filter, path, said, table } from "../lib/parts.js";
import { ago, bytes, count, countdown, tally } from "../lib/words.js";
import { oneLink } from "./link.js";
import { disable, extend, newLinkButton } from "./link-forms.js";
import { longState, shortState, waitsForNode } from "./link-state.js";

const USAGE_MS = 4000;
const MANAGERS = { request: "a job's request", file: "the policy file" };

/** @param {URLSearchParams} params @param {string} id @returns {import("../lib/parts.js").View} */
export function links(params, id) {
  if (id) return oneLink(id);
  const query = () => ({ search: params.get("search"), history: params.has("history") });
  let list = new LinkList(query());
  const restart = () => void (list = new LinkList(query()));
  return {
    actions: newLinkButton(),
    controls: [
      filter(params, "search", "Search by node, port or reason", "search", restart),
      filter(params, "history", "Show history", "checkbox", restart),
    ],
    load: async ({ status }) => (await list.draw()) ?? nothing(params, status),
  };
}

/** A table of Links, a page at a time. */
export class LinkList {
  /** @type {Map<string, Api.Link["usage"]>} */
  usage = new Map();
  usageDue = 0;

  /** @param {import("../lib/api.js").Query} query */
  constructor(query) {
    this.pager = new Pager("/links", query);
  }

  /** `null` if there is no row. */
  async draw() {
    /** @type {{rows: Api.Link[], buttons: import("../lib/dom.js").Child}} */
    const { rows, buttons } = await this.pager.read();
    if (!rows.length) return null;
    const nodes = rows.some(waitsForNode) ? await get("/agents") : [];
    if (rows.some((link) => link.actualState === "Active")) void this.readUsage();
    const states = tally(rows.map((link) => shortState(link)[1]));
    return h(
      "div",
      { class: "body" },
      h(
        "p",
        { class: "summary" },
        h("strong", {}, `${count(rows.length, "Link")} shown`),
        `: ${states}. Counts are of the rows shown.`,
      ),
      table(rows, (link) => link.id, {
        Link: path,
        State: (link) => [
          badge(...longState(link, nodes)),
          link.actualState === "Draining" && draining(link),
          link.lastError && aside(link.lastError),
        ],
        Ends: ending,
        Used: (link) => used(link.actualState === "Active" ? this.usage.get(link.id) : undefined),
        Reason: (link) => [
          said(link.reason),
          aside(`opened by ${link.createdBy}`),
          link.managedBy !== "operator" && aside(`managed by ${MANAGERS[link.managedBy]}`),
          link.effective && aside(h("a", { href: `#/links/${link.id}` }, "Permits and blocks")),
        ],
        Actions: (link) =>
          link.effective &&
          link.desiredState === "Active" && [
            !!link.expiresAt && link.managedBy !== "file" && action("Extend", () => extend(link)),
            action("Disable", () => disable(link), "danger"),
          ],
      }),
      buttons,
    );
  }

  /** The kernel's counters are slow to read on a large hub, so the rows do not wait for them. */
  async readUsage() {
    if (performance.now() < this.usageDue) return;
    this.usageDue = Infinity;
    const [began, { query, cursors }] = [performance.now(), this.pager];
    /** @type {Api.Link[]} */
    const rows = await get("/links", { ...query, cursor: cursors.at(-1), usage: true }).catch(
      () => [],
    );
    this.usageDue = performance.now() + Math.max(USAGE_MS, 10 * (performance.now() - began));
    this.usage = new Map(rows.map((link) => [link.id, link.usage]));
    await refresh();
  }
}

/** @param {Api.Link} link */
function draining({ drainsUntil: end }) {
  const hasGrace = end && Date.parse(end) > Date.now() + session.skew;
  return aside("no new connections; live ones", hasGrace ? [": ", countdown(end)] : " have ended");
}

/** @param {Api.Link} link */
function ending(link) {
  if (link.desiredState === "Active")
    return link.expiresAt ? countdown(link.expiresAt) : aside("no end");
  return [ago(link.updatedAt), link.disabledBy && aside(`by ${link.disabledBy}`)];
}

/** @param {Api.Link["usage"]} usage */
function used(usage) {
  if (!usage) return null;
  if (!usage.connections && !usage.bytes) return aside("unused");
  return [bytes(usage.bytes), aside(count(usage.connections, "connection"))];
}

/** @param {URLSearchParams} params @param {Api.Status} status */
function nothing(params, status) {
  const past = params.has("history") ? "" : " “Show history” brings in those that have ended.";
  if (params.has("search")) return empty("No Link matches", `Try fewer words.${past}`);
  if (!Object.values(status.nodes).some(Boolean)) {
    const next = h("a", { class: "button primary", href: "#/nodes" }, "Go to Nodes");
    return empty("No Links yet", "A Link joins two nodes, so add a node first.", next);
  }
  const how = "Nothing passes between nodes until you open one, here or with `smm link add`.";
  return empty("No Link is open", how + past, newLinkButton());
}
