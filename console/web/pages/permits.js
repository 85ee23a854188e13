// Permits as they were written: all of them, or those of one Link.

import { param } from "../lib/address.js";
import { change, get, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { reasonField } from "../lib/fields.js";
import { searchBox } from "../lib/filters.js";
import { ask } from "../lib/forms.js";
import { hubPage } from "../lib/paging.js";
import { action, aside, badge, empty, noMatch, path, said } from "../lib/parts.js";
import { isName, linksBetween } from "../lib/selectors.js";
import { table } from "../lib/table.js";
import { toast } from "../lib/toasts.js";
import { actorName, ago, count, countdown, endText, pathText } from "../lib/words.js";

const ENDINGS = {
  operator: "",
  request: " The job's request is revoked, and its grant stays.",
  file: " The file's permit is blocked until you lift that block.",
};

/** @returns {import("../lib/parts.js").View} */
export function permits() {
  return {
    title: "Permits",
    actions: h("a", { href: "#/links" }, "All Links"),
    controls: searchBox("A node's whole name, or tag:NAME", "node"),
    async load() {
      const { rows, buttons } = await hubPage("/permits", { nodeId: param("node") });
      if (rows.length) return [permitTable(rows, await nodesFor(rows)), buttons];
      if (param("node")) return noMatch("permit");
      return empty("No permits", "A new Link, the policy file or an approved request makes one.");
    },
  };
}

/** Only a tag or `*` needs the nodes to be read. @param {Api.ListedPermit[]} permits */
export async function nodesFor(permits) {
  return permits.some(hasSelector) ? get("/agents") : [];
}

/** @param {Api.ListedPermit[]} permits @param {Api.Node[]} nodes From `nodesFor`. */
export function permitTable(permits, nodes) {
  return table("Permits", permits, (permit) => permit.id, {
    Permit(permit) {
      const links = linksBetween(permit, nodes);
      const reach = links ? count(links, "Link") : "no node yet";
      return [
        path(written(permit)),
        hasSelector(permit) && aside(reach),
        permit.direct && aside("direct"),
      ];
    },
    Owner: owner,
    State: (permit) => (permit.stopped ? badge("wait", "blocked") : badge("good", "in force")),
    Since: (permit) => ago(permit.createdAt),
    Ends: (permit) => (permit.endsAt ? countdown(permit.endsAt) : aside("no end")),
    Reason: (permit) => said(permit.reason),
    Actions: (permit) =>
      may("link", "approve", "cut") && action("End", () => end(permit), "danger"),
  });
}

/** @param {Api.ListedPermit} permit */
function owner({ kind, owner, approvedBy, revision, file }) {
  if (kind === "file")
    return [
      file === "default" ? "the policy file" : `the policy file ${file}`,
      aside(`revision ${revision}, by `, said(owner)),
    ];
  return [said(owner), approvedBy && aside(`approved by ${actorName(approvedBy)}`)];
}

/** @param {Api.ListedPermit} permit */
function hasSelector({ source, target }) {
  return !isName(source) || !isName(target);
}

/** @param {Api.ListedPermit} permit @returns {Routes.Path} */
function written({ source, target, protocol, port }) {
  return { sourceNodeId: source, targetNodeId: target, protocol: protocol ?? "all", port };
}

/** @param {Api.ListedPermit} permit */
function end(permit) {
  const { id, kind, owner } = permit;
  const named = pathText(written(permit));
  const what = hasSelector(permit) ? `Every Link of ${named}` : named;
  ask({
    title: `End the permit of ${kind === "file" ? "the policy file" : owner}`,
    text: `${what} closes unless another permit keeps it open.${ENDINGS[kind]}`,
    fields: reasonField(),
    verb: "End",
    danger: true,
    request: ({ reason }) => change("/permits/{id}/end", { id, reason }),
    done({ links }) {
      const kept = links.filter((link) => link.desiredState === "Active");
      if (!kept.length) return toast("good", `${what} is closed.`);
      const more =
        kept.length > 1 ? ` The same goes for ${count(kept.length - 1, "more Link")}.` : "";
      const end = endText(kept[0].expiresAt);
      toast(
        "wait",
        `The permit has ended. Another keeps ${pathText(kept[0])} open, and ${end}.${more}`,
      );
    },
  });
}
