import { param } from "../lib/address.js";
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { menu, searchBox } from "../lib/filters.js";
import { ownPage } from "../lib/paging.js";
import { aside, empty, noMatch, nodeLink, summary } from "../lib/parts.js";
import { found } from "../lib/search.js";
import { table } from "../lib/table.js";
import { ago, tally, statusName } from "../lib/words.js";
import { node, statusBadge } from "./node.js";
import { addNodeButton } from "./node-forms.js";

/** @type {Api.NodeStatus[]} */
const STATUSES = ["online", "offline", "quarantined", "active", "reserved", "removing"];

/** @param {string} name @returns {import("../lib/parts.js").View} */
export function nodes(name) {
  if (name) return node(name);
  const load = async () => {
    const all = await get("/agents");
    if (!all.length) return noNodes();
    const ofStatus = all.filter(({ status }) => status === (param("status") ?? status));
    const matching = await found(ofStatus, ({ nodeId, address, status }) => ({
      source: nodeId,
      target: address,
      words: [status, statusName(status)],
    }));
    if (!matching.length) return noMatch("node");
    const { rows, buttons } = ownPage(matching);
    const statuses = tally(matching.map((node) => statusName(node.status)));
    return [
      summary(matching.length, "node", `: ${statuses}.`),
      table("Nodes", rows, (node) => node.nodeId, {
        Node: (node) => nodeLink(node.nodeId),
        Status: statusBadge,
        Address: (node) => node.address,
        CPU: (node) => meter(health(node)?.cpuPercent),
        Memory: (node) => meter(percent(health(node)?.memory)),
        Disk: (node) => meter(fullestDisk(node)),
        Seen: (node) => node.lastSeenAt && aside(ago(node.lastSeenAt)),
      }),
      buttons,
    ];
  };
  const statuses = STATUSES.map((status) => [status, statusName(status)]);
  const controls = [searchBox("Search by name or address"), menu("Status", "status", statuses)];
  return { actions: addNodeButton(), controls, load };
}

export function noNodes() {
  const how =
    "Add your first server, here or with `smm node add NAME`. It needs only outbound access.";
  return empty("No nodes yet", how, addNodeButton());
}

/** An offline node's last figures would pass for today's. @param {Api.Node} node */
function health(node) {
  return node.status === "offline" ? null : node.latestSample;
}

/** @param {Api.Usage | null | undefined} usage */
function percent(usage) {
  return usage?.total ? (100 * usage.used) / usage.total : null;
}

/** @param {Api.Node} node */
function fullestDisk(node) {
  const shares = health(node)?.disks?.flatMap((disk) => percent(disk.bytes) ?? []) ?? [];
  return shares.length ? Math.max(...shares) : null;
}

/** @param {number | null | undefined} value */
function meter(value) {
  return (
    value != null &&
    h(
      "span",
      { class: "gauge" },
      h("meter", { max: 100, low: 80, high: 92, optimum: 0, value, "aria-hidden": "true" }),
      `${Math.round(value)}%`,
    )
  );
}
