import { get, list } from "../lib/api.js";
import { byId, h } from "../lib/dom.js";
import { refresh } from "../lib/live.js";
import { aside, badge, nodeLink, route } from "../lib/parts.js";
import { ago, count, statusName } from "../lib/words.js";
import { meshPicture } from "../pictures/mesh.js";
import { StuckOrders, isUnderWay } from "./change-state.js";
import { changeTable } from "./changes.js";
import { newLinkButton } from "./link-forms.js";
import { stateName } from "./link-state.js";
import { toneOf } from "./node.js";
import { noNodes } from "./nodes.js";
import { requestTable } from "./requests.js";

/** @import { Child } from "../lib/dom.js" */

const MOST_DOTS = 150;
const MOST_PAIRS = 2000;
const MOST_REQUESTS = 3;
const NEWEST_CHANGES = 200;

/** @returns {import("../lib/parts.js").View} */
export function overview() {
  const stuck = new StuckOrders();
  let chosen = "";
  const choose = (/** @type {string} */ name) => {
    chosen = name;
    void refresh();
  };
  return {
    actions: newLinkButton(),
    async load({ status, waiting }) {
      const [nodes, pairs, orders] = await Promise.all([
        get("/agents"),
        list("/pairs", { limit: MOST_PAIRS }),
        get("/changes", { limit: NEWEST_CHANGES }),
      ]);
      const underWay = orders.filter(isUnderWay);
      return [
        tiles(status),
        status.links.Draining > 0 && drained(status.links.Draining),
        standing(status.standingBlocks),
        underWay.length > 0 &&
          h(
            "section",
            { class: "body", "data-key": "changes" },
            h("h2", {}, "Changes under way"),
            changeTable(underWay, await stuck.among(underWay)),
          ),
        waiting.length > 0 &&
          h(
            "section",
            { class: "body", "data-key": "waiting" },
            h("h2", {}, "Waiting for a decision"),
            requestTable(waiting.slice(0, MOST_REQUESTS)),
            waiting.length > MOST_REQUESTS && h("a", { href: "#/requests" }, "More are waiting"),
          ),
        nodes.length ? map(nodes, pairs.rows, !!pairs.next, chosen, choose) : noNodes(),
      ];
    },
  };
}

/** @param {number} links */
function drained(links) {
  return h(
    "p",
    { class: "summary" },
    badge("wait", `${count(links, "Link")} draining`),
    " A draining Link takes no new connection until a ",
    h("a", { href: "#/changes" }, "change order"),
    " reopens it or is rolled back.",
  );
}

/** @param {Api.Status["standingBlocks"]} blocks */
function standing(blocks) {
  const kinds = Object.entries(blocks);
  const total = kinds.reduce((sum, [, n]) => sum + n, 0);
  return (
    total > 0 &&
    h(
      "p",
      { class: "summary", "data-key": "blocks" },
      h("a", { href: "#/blocks" }, count(total, "standing block")),
      `: ${kinds.map(([kind, n]) => `${n.toLocaleString("en")} ${kind}`).join(", ")}.`,
    )
  );
}

/** @param {Api.Status} status */
function tiles({ nodes, links, lastPass: pass, mesh }) {
  const tile = (
    /** @type {string} */ title,
    /** @type {Child} */ figure,
    /** @type {Child} */ note,
    isBad = false,
  ) =>
    h(
      "div",
      { class: `card tile ${isBad ? "bad" : ""}` },
      h("h2", {}, title),
      h("strong", {}, figure),
      aside(note),
    );
  const counts = (
    /** @type {string} */ title,
    /** @type {[string, number][]} */ all,
    isBad = false,
  ) => {
    const some = all.filter(([, n]) => n > 0);
    const total = some.reduce((sum, [, n]) => sum + n, 0).toLocaleString("en");
    const parts = some.map(([name, n]) => `${n.toLocaleString("en")}\u00a0${name}`);
    return tile(title, total, parts.join(", ") || "none", isBad);
  };
  const outcome =
    pass &&
    `${pass.examined.toLocaleString("en")}\u00a0examined, ${pass.changed}\u00a0changed, ${pass.failed}\u00a0failed`;
  return h(
    "div",
    { class: "tiles" },
    counts(
      "Nodes",
      Object.entries(nodes).map(([status, n]) => [statusName(status), n]),
    ),
    counts(
      "Links",
      Object.entries(links).map(([state, n]) => [stateName(state)[1], n]),
      !!(links.Failed || links.Partial),
    ),
    tile(
      "Last pass",
      pass ? ago(pass.startedAt) : "none yet",
      pass?.error ?? outcome,
      !!(pass?.error || pass?.failed),
    ),
    tile("Network", mesh.network, mesh.endpoint),
  );
}

/**
 * @param {Api.Node[]} nodes @param {Api.Pair[]} pairs @param {boolean} isCut
 * @param {string} wanted @param {(name: string) => void} choose
 */
function map(nodes, pairs, isCut, wanted, choose) {
  const all = nodes.map((node) => ({
    name: node.nodeId,
    tone: String(toneOf(node)),
    status: statusName(node.status),
  }));
  if (pairs.some((pair) => pair.targetNodeId === "hub"))
    all.unshift({ name: "hub", tone: "hub", status: "this hub" });
  const chosen = all.some((dot) => dot.name === wanted) ? wanted : "";
  const drawn = busiest(
    all.map((dot) => dot.name),
    pairs,
    chosen,
  );
  const dots = all.filter((dot) => drawn.has(dot.name));
  const arrows = pairs.filter(
    (pair) => drawn.has(pair.sourceNodeId) && drawn.has(pair.targetNodeId),
  );
  const option = (/** @type {string} */ name) =>
    h("option", { value: name, "data-key": name, selected: name === chosen }, name || "All nodes");
  const key = (/** @type {string} */ style, /** @type {string} */ text) =>
    h("li", { class: style }, text);
  return h(
    "section",
    { class: "card map", "data-key": "map" },
    h(
      "div",
      { class: "picture" },
      meshPicture(dots, arrows, chosen, pick, byId("main").clientWidth - 40),
    ),
    h(
      "div",
      { class: "side" },
      h(
        "label",
        {},
        "Show the Links of",
        h(
          "select",
          { id: "chosen", onchange: (event) => choose(event.target.value) },
          option(""),
          all.map((dot) => option(dot.name)),
        ),
      ),
      chosen
        ? neighbours(chosen, pairs)
        : aside(
            pairs.length
              ? "An arrow points from the node that may connect. Pick a node to follow its arrows."
              : "Nothing passes between these nodes until you open a Link.",
          ),
      dots.length < all.length &&
        aside(`The picture has the ${dots.length} most linked of ${count(all.length, "node")}.`),
      isCut &&
        aside(
          `Only the first ${count(pairs.length, "pair")} of nodes are shown here. The Links page has them all.`,
        ),
      h(
        "ul",
        { class: "legend" },
        key("good", `online, or ${statusName("active")}`),
        key("bad", "offline"),
        key("wait", "quarantined"),
        key("quiet", statusName("reserved")),
        key("stroke open", "open"),
        key("stroke wait", "waiting or draining"),
        key("stroke bad", "drifted"),
      ),
    ),
  );

  /** A list that has been used no longer follows `selected`. @param {string} name */
  function pick(name) {
    /** @type {HTMLSelectElement} */ (byId("chosen")).value = name;
    choose(name);
  }
}

/** The chosen node and its neighbours come first. @param {string[]} names @param {Api.Pair[]} pairs @param {string} chosen */
function busiest(names, pairs, chosen) {
  const weights = new Map([[chosen, Number.MAX_SAFE_INTEGER]]);
  const weight = (/** @type {string} */ name) => weights.get(name) ?? 0;
  for (const ends of pairs.map((pair) => [pair.sourceNodeId, pair.targetNodeId])) {
    ends.forEach((end) => weights.set(end, weight(end) + (ends.includes(chosen) ? MOST_PAIRS : 1)));
  }
  return new Set(names.toSorted((a, b) => weight(b) - weight(a)).slice(0, MOST_DOTS));
}

/** @param {string} name @param {Api.Pair[]} pairs */
function neighbours(name, pairs) {
  const own = pairs.filter((pair) => pair.sourceNodeId === name || pair.targetNodeId === name);
  const line = (/** @type {Api.Pair} */ pair) =>
    h(
      "li",
      {},
      route(
        nodeLink(pair.sourceNodeId),
        nodeLink(pair.targetNodeId),
        pair.firstPort + (pair.links > 1 ? ` +${pair.links - 1}` : ""),
      ),
    );
  return own.length
    ? h("ul", { class: "neighbours" }, own.map(line))
    : aside(`${name} has no Link.`);
}
