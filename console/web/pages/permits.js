// The permits of one Link.

import { change } from "../lib/api.js";
import { reasonField } from "../lib/fields.js";
import { ask } from "../lib/forms.js";
import { action, aside, badge, said } from "../lib/parts.js";
import { table } from "../lib/table.js";
import { toast } from "../lib/toasts.js";
import { actorName, ago, countdown, endText, pathText } from "../lib/words.js";

const ENDINGS = {
  operator: "",
  request: " The job's request is revoked, and its grant stays.",
  file: " The file's permit is blocked until you lift that block.",
};

/** @param {Api.Link} link @param {Api.ListedPermit[]} permits */
export function permitTable(link, permits) {
  return table("Permits", permits, (permit) => permit.id, {
    Owner: owner,
    State: (permit) => (permit.stopped ? badge("wait", "blocked") : badge("good", "in force")),
    Since: (permit) => ago(permit.createdAt),
    Ends: (permit) => (permit.endsAt ? countdown(permit.endsAt) : aside("no end")),
    Reason: (permit) => said(permit.reason),
    Actions: (permit) => action("End", () => end(link, permit), "danger"),
  });
}

/** @param {Api.ListedPermit} permit */
function owner({ kind, owner, approvedBy, revision }) {
  if (kind === "file") return ["the policy file", aside(`revision ${revision}, by `, said(owner))];
  return [said(owner), approvedBy && aside(`approved by ${actorName(approvedBy)}`)];
}

/** @param {Api.Link} link @param {Api.ListedPermit} permit */
function end(link, { id, kind, owner }) {
  ask({
    title: `End the permit of ${kind === "file" ? "the policy file" : owner}`,
    text: `${pathText(link)} closes unless another permit keeps it open.${ENDINGS[kind]}`,
    fields: reasonField(),
    verb: "End",
    danger: true,
    request: ({ reason }) => change("/permits/{id}/end", { id, reason }),
    done({ links }) {
      const kept = links.find((link) => link.desiredState === "Active");
      if (!kept) return toast("good", `${pathText(link)} is closed.`);
      const end = endText(kept.expiresAt);
      toast("wait", `The permit has ended. Another keeps ${pathText(link)} open, and ${end}.`);
    },
  });
}
