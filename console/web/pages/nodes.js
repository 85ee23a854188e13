import { param } from "../lib/address.js";
import { get, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { menu, searchBox } from "../lib/filters.js";
import { ownPage } from "../lib/paging.js";
import { action, aside, empty, noMatch, nodeLink, said, summary, tagList } from "../lib/parts.js";
import { found } from "../lib/search.js";
import { tagsOf } from "../lib/selectors.js";
import { table } from "../lib/table.js";
import { ago, keyText, tally, statusName } from "../lib/words.js";
import { disableNode } from "./link-closing.js";
import { node, statusBadge } from "./node.js";
import { addNodeButton, addResourceButton } from "./node-forms.js";
import { quarantine, release } from "./node-quarantine.js";

/** @type {Api.NodeStatus[]} */
const STATUSES = ["online", "offline", "quarantined", "active", "reserved", "removing"];

/** @param {string} name @returns {import("../lib/parts.js").View} */
export function nodes(name) {
  if (name) return node(name);
  const load = async () => {
    const all = await get("/agents");
    if (!all.length) return noNodes();
    const matching = await found(all.filter(isChosen), (node) => ({
      source: node.nodeId,
      target: node.address,
      words: [
        node.status,
        statusName(node.status),
        ...(node.tags ?? []),
        origin(node),
        node.resolved,
        node.job?.ref,
        node.job?.run,
      ],
    }));
    if (!matching.length) return [groups(all), noMatch("node")];
    const { rows, buttons } = ownPage(matching);
    const statuses = tally(matching.map((node) => statusName(node.status)));
    return [
      groups(all),
      summary(matching.length, "node", `: ${statuses}.`),
      table("Nodes", rows, (node) => node.nodeId, {
        Node: (node) => [nodeLink(node.nodeId), origin(node) && aside(said(origin(node)))],
        Status: statusBadge,
        ...(tagsOf(all).length > 0 && { Tags: (node) => tagList(node.tags) }),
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
  const controls = [
    searchBox("Search by name, address or tag"),
    menu("Status", "status", statuses),
  ];
  return { actions: [addResourceButton(), addNodeButton()], controls, load };
}

export function noNodes() {
  const how =
    "Add your first server, here or with `smm node add NAME`. It needs only outbound access.";
  return empty("No nodes yet", how, addNodeButton());
}

/** @param {Api.Node} node */
function isChosen({ status, tags = [], enrolledBy }) {
  const [tag, key] = [param("tag"), param("by")];
  return (
    status === (param("status") ?? status) &&
    (!tag || tags.includes(tag)) &&
    (!key || (!!enrolledBy && keyText(enrolledBy) === key))
  );
}

/** The filters whose choices come from the nodes, and what can be done to a whole tag. @param {Api.Node[]} all */
function groups(all) {
  const [tag, key] = [param("tag"), param("by")];
  const filter = (
    /** @type {string} */ label,
    /** @type {string} */ name,
    /** @type {(string | null | undefined)[]} */ values,
  ) => {
    const options = [...new Set(values.flatMap((value) => value ?? []))].sort();
    return (
      options.length > 0 &&
      h(
        "div",
        { "data-key": name },
        menu(
          label,
          name,
          options.map((it) => [it]),
        ),
      )
    );
  };
  const filters = [
    filter("Tag", "tag", [...tagsOf(all), tag]),
    filter("Enrolled by", "by", [...all.map((it) => it.enrolledBy && keyText(it.enrolledBy)), key]),
  ];
  const [selector, tagged] = [`tag:${tag}`, all.filter((node) => tag && node.tags?.includes(tag))];
  const buttons = tagged.length > 0 && [
    may("cut") && action("Disable their Links", () => disableNode(selector), "danger"),
    tagged.some((node) => node.status === "quarantined") &&
      may("admin") &&
      action("Release them", () => release(selector)),
    may("cut") && action("Quarantine them", () => quarantine(selector, tagged), "danger"),
  ];
  return (
    filters.some(Boolean) &&
    h(
      "div",
      { class: "top", "data-key": "groups" },
      h("div", { class: "controls" }, filters),
      h("div", { class: "buttons" }, buttons),
    )
  );
}

/** What sets it apart from a server that was added by hand. @param {Api.Node} node */
function origin({ resource, ephemeral, enrolledBy, job }) {
  if (resource) return `resource: ${resource.host} via ${resource.via}`;
  const words = [ephemeral && "ephemeral", enrolledBy && keyText(enrolledBy), job?.repository];
  return words.filter(Boolean).join(", ");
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
