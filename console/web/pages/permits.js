// The permits of one Link.

import { change } from "../lib/api.js";
import { ask, reasonField, toast } from "../lib/forms.js";
import { action, aside, badge, said, table } from "../lib/parts.js";
import { ago, countdown, pathText } from "../lib/words.js";
import { warn } from "./link-forms.js";

const ENDINGS = {
  operator: "",
  request: " The job's request is revoked, and its grant stays.",
  file: " The file's permit is blocked until you lift that block.",
};

/** @param {Api.Link} link @param {Api.Permit[]} permits */
export function permitTable(link, permits) {
  return table(permits, (permit) => permit.id, {
    Owner: owner,
    State: (permit) => (permit.stopped ? badge("wait", "blocked") : badge("good", "in force")),
    Since: (permit) => ago(permit.createdAt),
    Ends: (permit) => (permit.endsAt ? countdown(permit.endsAt) : aside("no end")),
    Reason: (permit) => said(permit.reason),
    Actions: (permit) => action("End", () => end(link, permit), "danger"),
  });
}

/** @param {Api.Permit} permit */
function owner({ kind, owner, approvedBy, revision }) {
  if (kind === "file") return ["the policy file", aside(`revision ${revision}, by `, said(owner))];
  return [said(owner), approvedBy && aside(`approved by ${approvedBy}`)];
}

/** @param {Api.Link} link @param {Api.Permit} permit */
function end(link, { id, kind, owner }) {
  ask({
    title: `End the permit of ${kind === "file" ? "the policy file" : owner}`,
    text: `${pathText(link)} closes unless another permit keeps it open.${ENDINGS[kind]}`,
    fields: reasonField(),
    verb: "End",
    danger: true,
    submit: async ({ reason }) => {
      /** @type {Api.LinkChanges} */
      const changes = await change(`/permits/${id}/end`, { reason });
      warn(changes);
      if (changes.links.some((link) => link.desiredState === "Active")) {
        toast("wait", `The permit has ended, and ${pathText(link)} has another.`);
      } else toast("good", `${pathText(link)} is closed.`);
    },
  });
}
