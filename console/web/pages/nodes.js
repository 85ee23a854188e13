import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { refresh } from "../lib/live.js";
import { PAGE_ROWS, aside, empty, filter, nodeLink, pageButtons, table } from "../lib/parts.js";
import { ago, count, tally, statusName } from "../lib/words.js";
import { node, statusBadge } from "./node.js";
import { addNodeButton } from "./node-forms.js";

/** @param {URLSearchParams} params @param {string} name @returns {import("../lib/parts.js").View} */
export function nodes(params, name) {
  if (name) return node(name);
  let page = 0;
  const turn = (/** @type {number} */ to) => () => {
    page = to;
    void refresh();
  };
  const load = async () => {
    /** @type {Api.Node[]} */
    const all = await get("/agents");
    if (!all.length) return noNodes();
    const words = (params.get("search") ?? "").toLowerCase().split(/\s+/);
    const found = all.filter(({ nodeId, address, status }) =>
      words.every((word) => `${nodeId} ${address} ${status} ${statusName(status)}`.includes(word)),
    );
    if (!found.length)
      return empty("No node matches", "Try a part of its name, or a status such as offline.");
    const last = Math.ceil(found.length / PAGE_ROWS) - 1;
    page = Math.min(page, last);
    return [
      h(
        "p",
        { class: "summary" },
        h("strong", {}, count(found.length, "node")),
        `: ${tally(found.map((node) => statusName(node.status)))}.`,
      ),
      table(found.slice(page * PAGE_ROWS, (page + 1) * PAGE_ROWS), (node) => node.nodeId, {
        Node: (node) => nodeLink(node.nodeId),
        Status: statusBadge,
        Address: (node) => node.address,
        CPU: (node) => meter(health(node)?.cpuPercent),
        Memory: (node) => meter(percent(health(node)?.memory)),
        Disk: (node) => meter(fullestDisk(node)),
        Seen: (node) => node.lastSeenAt && aside(ago(node.lastSeenAt)),
      }),
      pageButtons(page + 1, page > 0 && turn(page - 1), page < last && turn(page + 1)),
    ];
  };
  const search = filter(
    params,
    "search",
    "Search by name, address or status",
    "search",
    () => (page = 0),
  );
  return { actions: addNodeButton(), controls: search, load };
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
  const shares = health(node)?.disks.flatMap((disk) => percent(disk.bytes) ?? []) ?? [];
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
