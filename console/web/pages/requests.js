import { param } from "../lib/address.js";
import { Problem, all, change, get, list, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { lifetimeField, reasonField } from "../lib/fields.js";
import { searchBox, toggle } from "../lib/filters.js";
import { ask } from "../lib/forms.js";
import { ownPage } from "../lib/paging.js";
import { action, aside, badge, empty, noMatch, path, said, summary } from "../lib/parts.js";
import { found, pathFacts } from "../lib/search.js";
import { table } from "../lib/table.js";
import { toast } from "../lib/toasts.js";
import { actorName, ago, count, countdown, duration, explain, pathText } from "../lib/words.js";
import { grantSection } from "./grants.js";

/** @type {Record<string, import("../lib/parts.js").Tone | undefined>} */
const TONES = { pending: "wait", approved: "good" };

const NEWEST = 2000;

/** @param {string} id @returns {import("../lib/parts.js").View} */
export function requests(id) {
  if (id) return oneRequest(id);
  const how =
    "A node asks with `smm-agent request TARGET PORT --for 30m --reason TEXT`, and you decide here.";
  return {
    controls: [searchBox("Search by Link, user or reason"), toggle("Show history", "history")],
    async load() {
      const [asked, grants] = await Promise.all([
        list("/requests", { history: !!param("history"), limit: NEWEST }),
        all("/grants", {}),
      ]);
      const matching = await found(asked.rows, (it) =>
        pathFacts(it, it.localUser, it.reason, it.state),
      );
      const { rows, buttons } = ownPage(matching);
      return [
        rows.length > 0 && [summary(matching.length, "request"), requestTable(rows), buttons],
        !rows.length &&
          (asked.rows.length ? noMatch("request") : empty("No request is waiting", how)),
        asked.next && aside(`Only the newest ${count(NEWEST, "request")} are listed and searched.`),
        await grantSection(grants),
      ];
    },
  };
}

/** Where a notification leads. @param {string} id @returns {import("../lib/parts.js").View} */
function oneRequest(id) {
  return {
    title: "Request",
    actions: h("a", { href: "#/requests" }, "All requests"),
    missing: "A finished request is forgotten in time. The audit keeps its history.",
    async load() {
      try {
        return requestTable([await get("/requests/{id}", { id })]);
      } catch (error) {
        if (!(error instanceof Problem && error.status === 403)) throw error;
        return empty("This request is not yours to see", "", h("p", {}, explain(error)));
      }
    },
  };
}

/** @param {Api.AccessRequest[]} rows */
export function requestTable(rows) {
  return table("Requests", rows, (request) => request.id, {
    Request: (request) => [
      path(request),
      aside("by ", said(request.localUser), request.lease && ", for one job"),
    ],
    For: (request) => duration(request.ttlSeconds),
    Reason: (request) => [said(request.reason), request.note && aside(said(request.note))],
    State: (request) => [
      badge(TONES[request.state] ?? "quiet", request.state),
      aside(
        (TONES[request.state] ? countdown : ago)(request.endsAt),
        request.decidedBy && `, by ${actorName(request.decidedBy)}`,
      ),
    ],
    Actions: (request) =>
      request.state === "pending" && [
        may("approve") && action("Approve", () => approve(request), "primary"),
        may("approve", "cut") && action("Deny", () => deny(request), "danger"),
      ],
  });
}

/** @param {Api.AccessRequest} request */
function approve(request) {
  const asked = request.ttlSeconds;
  ask({
    title: `Approve ${pathText(request)}`,
    fields: [plea(request), lifetimeField("For", { chosen: asked, most: asked }), reasonField()],
    verb: "Approve",
    request: ({ seconds, reason }) =>
      change("/requests/{id}/approve", { id: request.id, ttlSeconds: Number(seconds), reason }),
    done({ changed }, { seconds }) {
      if (changed)
        toast("good", `${pathText(request)} is approved for ${duration(Number(seconds))}.`);
      else toast("wait", `${pathText(request)} was approved already, so your time does not apply.`);
    },
  });
}

/** @param {Api.AccessRequest} request */
function deny(request) {
  ask({
    title: `Deny ${pathText(request)}`,
    text: "The node is told your reason.",
    fields: [plea(request), reasonField()],
    verb: "Deny",
    danger: true,
    request: ({ reason }) => change("/requests/{id}/deny", { id: request.id, reason }),
    done: () => toast("good", `${pathText(request)} is denied.`),
  });
}

/** @param {Api.AccessRequest} request */
function plea(request) {
  return h(
    "blockquote",
    {},
    said(request.reason) || "No reason was given.",
    aside(said(request.localUser), ` on ${request.sourceNodeId}`),
  );
}
