// The standing grants, below the requests that they approve.

import { change } from "../lib/api.js";
import { h } from "../lib/dom.js";
import {
  ask,
  attempt,
  field,
  lifetimeField,
  pathFields,
  reasonField,
  toast,
} from "../lib/forms.js";
import { action, aside, badge, empty, path, said, table } from "../lib/parts.js";
import { duration, pathText } from "../lib/words.js";

/** @param {Api.Grant[]} rows @param {import("../lib/dom.js").Child} buttons */
export function grantSection(rows, buttons) {
  const how =
    "Add one, and a job gets its Link with no person asked: `smm-agent with TARGET PORT --for 30m -- COMMAND`.";
  return h(
    "section",
    { class: "body" },
    h(
      "div",
      { class: "top" },
      h("h2", {}, "Grants"),
      action("New grant", () => attempt(add)),
    ),
    !rows.length
      ? empty("No grants", how)
      : table(rows, (grant) => grant.id, {
          Grant: path,
          "At most": (grant) => duration(grant.maxSeconds),
          Who: (grant) => (grant.group ? ["group ", said(grant.group)] : "root"),
          Reason: (grant) => [said(grant.reason), aside(`added by ${grant.createdBy}`)],
          State: (grant) =>
            grant.suspendedBy
              ? [badge("wait", "suspended"), aside(`by ${grant.suspendedBy}`)]
              : badge("good", "standing"),
          Actions: (grant) => [
            !!grant.suspendedBy && action("Resume", () => resume(grant)),
            action("Remove", () => remove(grant), "danger"),
          ],
        }),
    buttons,
  );
}

async function add() {
  const port = field("Port", "port", { type: "number", min: 1, max: 65535, required: true });
  ask({
    title: "New grant",
    text: "It approves matching requests by itself.",
    fields: [
      await pathFields(port),
      lifetimeField("At most", { chosen: 3600 }),
      field("Group on the source (without one, root alone)", "group"),
      reasonField(),
    ],
    verb: "Grant",
    submit: async ({ port, seconds, group, ...rest }) => {
      const terms = { port: Number(port), maxSeconds: Number(seconds), group: group || null };
      /** @type {Api.Grant & {replaced?: Api.Grant}} */
      const { replaced, ...grant } = await change("/grants", { ...rest, ...terms });
      toast("good", `${pathText(grant)} is granted.`);
      if (!replaced) return;
      const former = `${replaced.createdBy}'s grant of up to ${duration(replaced.maxSeconds)}`;
      toast("wait", `This replaces ${former}.`);
    },
  });
}

/** @param {Api.Grant} grant */
function resume(grant) {
  ask({
    title: `Resume the grant ${pathText(grant)}`,
    text: "It approves matching requests again.",
    fields: reasonField(),
    verb: "Resume",
    submit: ({ reason }) => change(`/grants/${grant.id}/resume`, { reason }),
  });
}

/** @param {Api.Grant} grant */
function remove(grant) {
  ask({
    title: `Remove the grant ${pathText(grant)}`,
    text: "The access that it gave ends too.",
    fields: reasonField(),
    verb: "Remove",
    danger: true,
    submit: ({ reason }) => change(`/grants/${grant.id}/remove`, { reason }),
  });
}
