// One node: its health and its Links.

import { Problem, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { action, aside, badge, empty } from "../lib/parts.js";
import { oneTap } from "../lib/stray-taps.js";
import { ago, bytes, statusName } from "../lib/words.js";
import { chart } from "../pictures/chart.js";
import { newLinkButton } from "./link-forms.js";
import { LinkList } from "./links.js";
import { invite, quarantine, release, remove } from "./node-forms.js";

const POINTS = 120;

/** @type {Record<string, import("../lib/parts.js").Tone | undefined>} */
const TONES = { online: "good", active: "good", offline: "bad", quarantined: "wait" };

/** @type {Record<string, string | undefined>} */
const FAULTS = { clone: "Cloned", certificate: "Must join again" };

/** @param {Api.Node} node */
export function toneOf(node) {
  return node.faults.length ? "bad" : (TONES[node.status] ?? "quiet");
}

/** @param {Api.Node} node */
export function statusBadge(node) {
  const faults = node.faults.map((fault) => (FAULTS[fault.name] ?? fault.name).toLowerCase());
  return badge(toneOf(node), [statusName(node.status), ...faults].join(", "));
}

/** @param {string} name @returns {import("../lib/parts.js").View} */
export function node(name) {
  const links = new LinkList({ nodeId: name, history: false });
  const load = async () => {
    /** @type {[Api.Node, Api.Point[], Node | null]} */
    const [node, points, table] = await Promise.all([
      get(`/agents/${name}`),
      get(`/agents/${name}/metrics`, { limit: POINTS }),
      links.draw(),
    ]);
    return [
      facts(node),
      node.faults.map((fault) =>
        empty(FAULTS[fault.name] ?? fault.name, `${fault.detail}. To mend it, ${fault.fix}.`),
      ),
      h("h2", {}, "Health"),
      points.length > 1 ? charts(points.reverse()) : noSamples(node),
      h("h2", {}, "Links"),
      table ?? empty("No Link is open", `Nothing passes from or to ${name}.`, newLinkButton()),
    ];
  };
  const gone = (/** @type {unknown} */ error) => {
    if (!(error instanceof Problem && [400, 404].includes(error.status))) throw error;
    const back = h("a", { class: "button", href: "#/nodes" }, "All nodes");
    return empty("No such node", "It may have been removed.", back);
  };
  return { title: name, load: () => load().catch(gone) };
}

/** @param {Api.Node} node */
function facts(node) {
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
      fact("Agent", node.agentVersion),
      fact("Seen", node.lastSeenAt && ago(node.lastSeenAt)),
      fact("Still reachable from", node.exceptFrom.join(", ")),
      fact("Failed units", node.latestSample?.failedUnits?.join(", ")),
    ),
    h(
      "div",
      { class: "buttons" },
      node.status === "reserved" && oneTap("Join code", () => invite(node.nodeId)),
      node.status === "quarantined"
        ? action("Release", () => release(node))
        : action("Quarantine", () => quarantine(node), "danger"),
      action("Remove", () => remove(node), "danger"),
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

/** @param {Api.Point[]} points Oldest first. */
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
      points.map((point) => point[key]),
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
        points.map((point) => point.load1),
        (value) => value.toFixed(2),
        1,
      ),
      rate("Received", "receivedBytes"),
      rate("Sent", "sentBytes"),
    ),
    aside("From ", ago(points[0].takenAt), " to ", ago(points[points.length - 1].takenAt), "."),
  ];
}
