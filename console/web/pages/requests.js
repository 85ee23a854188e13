import { change } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ask, lifetimeField, reasonField, toast } from "../lib/forms.js";
import { Pager, action, aside, badge, empty, filter, path, said, table } from "../lib/parts.js";
import { ago, countdown, duration, pathText } from "../lib/words.js";
import { grantSection } from "./grants.js";

/** @type {Record<string, import("../lib/parts.js").Tone | undefined>} */
const TONES = { pending: "wait", approved: "good" };

/** @param {URLSearchParams} params @returns {import("../lib/parts.js").View} */
export function requests(params) {
  const fresh = () => new Pager("/requests", { history: params.has("history") });
  let pager = fresh();
  const grants = new Pager("/grants");
  const how =
    "A node asks with `smm-agent request TARGET PORT --for 30m --reason TEXT`, and you decide here.";
  return {
    controls: filter(params, "history", "Show history", "checkbox", () => (pager = fresh())),
    async load() {
      const [{ rows, buttons }, granted] = await Promise.all([pager.read(), grants.read()]);
      return [
        rows.length ? requestTable(rows) : empty("No request is waiting", how),
        buttons,
        grantSection(granted.rows, granted.buttons),
      ];
    },
  };
}

/** @param {Api.Request[]} rows */
export function requestTable(rows) {
  return table(rows, (request) => request.id, {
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
        request.decidedBy && `, by ${request.decidedBy}`,
      ),
    ],
    Actions: (request) =>
      request.state === "pending" && [
        action("Approve", () => approve(request), "primary"),
        action("Deny", () => deny(request), "danger"),
      ],
  });
}

/** @param {Api.Request} request */
function approve(request) {
  const asked = request.ttlSeconds;
  ask({
    title: `Approve ${pathText(request)}`,
    fields: [plea(request), lifetimeField("For", { chosen: asked, most: asked }), reasonField()],
    verb: "Approve",
    submit: async ({ seconds, reason }) => {
      const { changed } = await change(`/requests/${request.id}/approve`, {
        ttlSeconds: Number(seconds),
        reason,
      });
      if (changed)
        toast("good", `${pathText(request)} is approved for ${duration(Number(seconds))}.`);
      else toast("wait", `${pathText(request)} was approved already, so your time does not apply.`);
    },
  });
}

/** @param {Api.Request} request */
function deny(request) {
  ask({
    title: `Deny ${pathText(request)}`,
    text: "The node is told your reason.",
    fields: [plea(request), reasonField()],
    verb: "Deny",
    danger: true,
    submit: async ({ reason }) => {
      await change(`/requests/${request.id}/deny`, { reason });
      toast("good", `${pathText(request)} is denied.`);
    },
  });
}

/** @param {Api.Request} request */
function plea(request) {
  return h(
    "blockquote",
    {},
    said(request.reason) || "No reason was given.",
    aside(said(request.localUser), ` on ${request.sourceNodeId}`),
  );
}
