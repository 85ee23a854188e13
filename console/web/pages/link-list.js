// A table of Links, which the hub searches, counts and pages.

import { get, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { hurry } from "../lib/live.js";
import { hubPage } from "../lib/paging.js";
import { action, aside, badge, path, said, summary } from "../lib/parts.js";
import { isWide } from "../lib/services.js";
import { table } from "../lib/table.js";
import {
  actorName,
  ago,
  bytes,
  count,
  countdown,
  hubProse,
  secondsUntil,
  tally,
} from "../lib/words.js";
import { disable, disablePart } from "./link-closing.js";
import { extend } from "./link-forms.js";
import { shortPath } from "./link-path.js";
import { LinkSelection, canClose } from "./link-selection.js";
import { longState, shortState, waitsForNode } from "./link-state.js";

const USAGE_MS = 4000;
const MANAGERS = { request: "a job's request", file: "the policy file" };

export class LinkList {
  /** @type {Map<string, Api.Link["usage"]>} */
  usage = new Map();
  usageDue = 0;
  selection = new LinkSelection();

  /** @param {string} label @param {string} pageName The address's parameter for its page. */
  constructor(label, pageName = "page") {
    this.label = label;
    this.pageName = pageName;
  }

  /** `null` if there is no row. @param {Routes.Query<"/links">} filter */
  async draw(filter) {
    this.selection.follow(filter);
    const page = await hubPage("/links", { ...filter, count: true }, this.pageName);
    const { rows, total } = page;
    if (!rows.length) return null;
    const nodes = rows.some(waitsForNode) ? await get("/agents") : [];
    if (rows.some((link) => link.actualState === "Active")) void this.readUsage(page.query);
    const states = tally(rows.map(tallied));
    return h(
      "div",
      { class: "body" },
      summary(total, "Link", total > rows.length ? ". On this page" : "", `: ${states}.`),
      may("cut") && this.selection.buttons(rows, total),
      table(this.label, rows, (link) => link.id, {
        Select: (link) => canClose(link) && this.selection.box(link),
        Link: path,
        State: (link) => [
          badge(...longState(link, nodes)),
          link.actualState === "Draining" && draining(link),
          shortPath(link),
          link.lastError && aside(hubProse(link.lastError)),
        ],
        Ends: ending,
        Used: (link) => used(link.actualState === "Active" ? this.usage.get(link.id) : undefined),
        Reason: reason,
        Actions: actions,
      }),
      page.buttons,
    );
  }

  /**
   * The kernel's counters are slow to read on a large hub, so the rows do not wait for them.
   * @param {Routes.Query<"/links">} query
   */
  async readUsage(query) {
    if (performance.now() < this.usageDue) return;
    this.usageDue = Infinity;
    const began = performance.now();
    const rows = await get("/links", { ...query, count: null, usage: true }).catch(() => []);
    this.usageDue = performance.now() + Math.max(USAGE_MS, 10 * (performance.now() - began));
    this.usage = new Map(rows.map((link) => [link.id, link.usage]));
    hurry();
  }
}

/** @param {Api.Link} link */
function tallied(link) {
  const [tone, word] = shortState(link);
  return tone === "good" && link.except?.length ? "partly closed" : word;
}

/** @param {Api.Link} link */
function reason({ id, reason, createdBy, managedBy = "operator", effective }) {
  return [
    said(reason),
    aside(`opened by ${actorName(createdBy)}`),
    managedBy !== "operator" && aside(`managed by ${MANAGERS[managedBy]}`),
    effective && aside(h("a", { href: `#/links/${id}` }, "Permits and blocks")),
  ];
}

/** @param {Api.Link} link */
function actions(link) {
  const end = link.managedBy !== "file" && link.expiresAt;
  return (
    canClose(link) && [
      end && may("link") && action("Extend", () => extend(link, end)),
      isWide(link) && may("cut") && action("Disable a port", () => disablePart(link), "danger"),
      may("cut") && action("Disable", () => disable(link), "danger"),
    ]
  );
}

/** @param {Api.Link} link */
function draining({ drainsUntil: end }) {
  const hasGrace = end && secondsUntil(end) > 0;
  return aside("no new connections; live ones", hasGrace ? [": ", countdown(end)] : " have ended");
}

/** @param {Api.Link} link */
function ending(link) {
  if (link.desiredState === "Active")
    return link.expiresAt ? countdown(link.expiresAt) : aside("no end");
  return [ago(link.updatedAt), link.disabledBy && aside(`by ${actorName(link.disabledBy)}`)];
}

/** @param {Api.Link["usage"]} usage */
function used(usage) {
  if (!usage) return null;
  if (!usage.connections && !usage.bytes) return aside("unused");
  return [bytes(usage.bytes), aside(count(usage.connections, "connection"))];
}
