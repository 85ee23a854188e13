// One node: its health and its Links.

import { all, get, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { attempt } from "../lib/forms.js";
import { ownPage } from "../lib/paging.js";
import { action, aside, badge, empty, nodeLink, said, tagList } from "../lib/parts.js";
import { matches } from "../lib/selectors.js";
import { oneTap } from "../lib/stray-taps.js";
import { ago, bytes, duration, keyText, statusName } from "../lib/words.js";
import { chart } from "../pictures/chart.js";
import { blockTable } from "./blocks.js";
import { grantTable } from "./grants.js";
import { disableNode, undo } from "./link-closing.js";
import { newLinkButton } from "./link-forms.js";
import { LinkList } from "./link-list.js";
import { invite, move, remove, rename } from "./node-forms.js";
import { quarantine, release } from "./node-quarantine.js";
import { addTags, removeTag } from "./node-tags.js";

const NOTABLE_SKEW_SECONDS = 60;
const POINTS = 120;

/** @type {Record<string, import("../lib/parts.js").Tone | undefined>} */
const TONES = { online: "good", active: "good", offline: "bad", quarantined: "wait" };

/** @type {Record<string, string | undefined>} */
const FAULTS = { clone: "Cloned", certificate: "Must join again", resource: "Serving fault" };

/** @param {Api.Node} node */
export function toneOf(node) {
  return node.faults?.length ? "bad" : (TONES[node.status] ?? "quiet");
}

/** @param {Api.Node} node */
export function statusBadge(node) {
  const faults = (node.faults ?? []).map((fault) =>
    (FAULTS[fault.name] ?? fault.name).toLowerCase(),
  );
  return badge(toneOf(node), [statusName(node.status), ...faults].join(", "));
}

/** @param {string} name @returns {import("../lib/parts.js").View} */
export function node(name) {
  const outbound = new LinkList(`Links from ${name}`, "from-page");
  const inbound = new LinkList(`Links to ${name}`, "to-page");
  const load = async () => {
    const node = await get("/agents/{id}", { id: name });
    const [points, nodes, from, to, grants, blocks] = await Promise.all([
      node.resource ? [] : get("/agents/{id}/metrics", { id: name, limit: POINTS }),
      node.agentVersion && !node.resource ? get("/agents") : [],
      outbound.draw({ sourceNodeId: name, history: false }),
      inbound.draw({ targetNodeId: name, history: false }),
      all("/grants", {}),
      all("/blocks", { nodeId: name }),
    ]);
    const own = grants.filter(
      ({ sourceNodeId, targetNodeId }) =>
        (!node.resource && matches(sourceNodeId, node)) || matches(targetNodeId, node),
    );
    const served = nodes.filter((it) => it.resource?.via === name).map((it) => it.nodeId);
    const [granted, blocked] = [ownPage(own, "grant-page"), ownPage(blocks, "block-page")];
    return [
      facts(node, blocks, served),
      node.faults?.map((fault) =>
        empty(
          FAULTS[fault.name] ?? fault.name,
          `${fault.detail}.${fault.fix ? ` To mend it, ${fault.fix}.` : ""}`,
        ),
      ),
      clockWarning(node),
      !node.resource && section("It can reach", from ?? aside(`No Link leads from ${name}.`)),
      section("It can be reached by", to ?? aside(`No Link leads to ${name}.`)),
      own.length > 0 &&
        section("Grants, which open Links on request", grantTable(granted.rows), granted.buttons),
      blocks.length > 0 && section("Blocks", blockTable(blocked.rows), blocked.buttons),
      !node.resource &&
        section("Health", points.length > 1 ? charts(points.reverse()) : noSamples(node)),
    ];
  };
  const controls = [
    h("a", { href: `#/?focus=${name}` }, "In the picture"),
    h("a", { href: `#/denied?search=${name}` }, "Refused attempts"),
    h("a", { href: `#/audit?subject=${name}` }, "Audit records"),
  ];
  const missing =
    "An ephemeral node is removed when it leaves or falls silent. The audit keeps its history.";
  return { title: name, actions: newLinkButton(), controls, missing, load };
}

/** @param {string} title @param {import("../lib/dom.js").Child[]} content */
function section(title, ...content) {
  return h("section", { class: "body", "data-key": title }, h("h2", {}, title), content);
}

/** @param {Api.Node} node */
function clockWarning({ clockSkewSeconds: skew }) {
  if (!skew || Math.abs(skew) < NOTABLE_SKEW_SECONDS) return null;
  const title = `Its clock is ${duration(Math.abs(skew))} ${skew > 0 ? "ahead of" : "behind"} the hub's`;
  return empty(title, "Turn on NTP there: `timedatectl set-ntp true`.");
}

/** @param {Api.Node} node @param {Api.ListedBlock[]} blocks @param {string[]} served */
function facts(node, blocks, served) {
  const { nodeId, resource, enrolledBy, job } = node;
  // A resource shows the status of the node that serves it.
  const isQuarantined = resource
    ? blocks.some((block) => block.kind === "quarantine" && block.target === nodeId)
    : node.status === "quarantined";
  const fact = (/** @type {string} */ name, /** @type {import("../lib/dom.js").Child} */ value) =>
    value && h("div", {}, h("dt", {}, name), h("dd", {}, value));
  return h(
    "div",
    { class: "card facts" },
    h(
      "dl",
      {},
      fact("Status", statusBadge(node)),
      fact("Address", node.address),
      fact("Tags", tagList(node.tags)),
      resource && [
        fact("Host", said(resource.host)),
        fact("Resolves to", node.resolved ?? "not known yet"),
        fact("Via", nodeLink(resource.via)),
      ],
      fact("Serves", served.length > 0 && served.map((it, at) => [at > 0 && ", ", nodeLink(it)])),
      fact("Ephemeral", node.ephemeral && "removed when it leaves or falls silent"),
      fact(
        "Enrolled by",
        enrolledBy && h("a", { href: `#/keys?search=${enrolledBy.name}` }, keyText(enrolledBy)),
      ),
      job && [
        fact("Repository", said(job.repository)),
        fact("Ref", said(job.ref)),
        fact("Run", said(job.run)),
        fact("Token's subject", said(job.subject)),
      ],
      fact("Agent", node.agentVersion),
      fact("Seen", node.lastSeenAt && ago(node.lastSeenAt)),
      fact("Still reachable from", node.exceptFrom.join(", ")),
      fact("Failed units", node.latestSample?.failedUnits?.join(", ")),
    ),
    h(
      "div",
      { class: "buttons" },
      !resource &&
        node.status === "reserved" &&
        may("enrol") &&
        oneTap("Join code", () => invite(node.nodeId)),
      may("enrol") && action("Add tags", () => addTags(node)),
      !!node.tags?.length && may("enrol") && action("Remove tag", () => removeTag(node)),
      resource && may("enrol") && action("Move", () => attempt(() => move(nodeId, resource))),
      may("enrol") && action("Rename", () => rename(node)),
      blocks.some((block) => block.kind === "disable") &&
        may("link") &&
        action("Undo disable", () => undo({ node: node.nodeId }, node.nodeId)),
      may("cut") && action("Disable its Links", () => disableNode(node.nodeId), "danger"),
      isQuarantined
        ? may("admin") && action("Release", () => release(nodeId))
        : may("cut") && action("Quarantine", () => quarantine(nodeId, [node]), "danger"),
      may("enrol") && action("Remove", () => remove(node, served), "danger"),
    ),
  );
}

/** @param {Api.Node} node */
function noSamples(node) {
  if (!node.publicKey)
    return empty("It has not joined yet", "Run `sudo smm-agent join` on it, with a join code.");
  if (node.status === "active")
    return empty(
      "It reports no health",
      "A plain WireGuard peer sends none. For charts, join it with `smm-agent`.",
    );
  return empty(
    "No samples yet",
    "Charts begin with its second report. `smm-agent status` on it says whether it reports.",
  );
}

/** @param {Api.MetricPoint[]} points Oldest first. */
function charts(points) {
  const times = points.map((point) => Date.parse(point.takenAt));
  const percent = (/** @type {number} */ value) => `${Math.round(value)}%`;
  const share = (
    /** @type {string} */ title,
    /** @type {"cpuPercent" | "memoryPercent" | "diskPercent"} */ key,
  ) =>
    chart(
      title,
      times,
      points.map((point) => point[key] ?? null),
      percent,
      100,
    );
  const rate = (/** @type {string} */ title, /** @type {"receivedBytes" | "sentBytes"} */ key) => {
    const values = points.map((point, index) => {
      const [now, before] = [point[key], points[index - 1]?.[key]];
      // A counter that falls was reset by a reboot.
      if (now == null || before == null || now < before) return null;
      return (1000 * (now - before)) / Math.max(1, times[index] - times[index - 1]);
    });
    return chart(title, times, values, (value) => `${bytes(value)}/s`, 1024);
  };
  return [
    h(
      "div",
      { class: "charts" },
      share("CPU", "cpuPercent"),
      share("Memory", "memoryPercent"),
      share("Fullest disk", "diskPercent"),
      chart(
        "Load",
        times,
        points.map((point) => point.load1 ?? null),
        (value) => value.toFixed(2),
        1,
      ),
      rate("Received", "receivedBytes"),
      rate("Sent", "sentBytes"),
    ),
    aside("From ", ago(points[0].takenAt), " to ", ago(points[points.length - 1].takenAt), "."),
  ];
}
