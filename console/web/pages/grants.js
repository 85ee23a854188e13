// The standing grants, below the requests that they approve.

import { change, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { directField, field, lifetimeField, pathFields, reasonField } from "../lib/fields.js";
import { ask, attempt } from "../lib/forms.js";
import { ownPage } from "../lib/paging.js";
import { action, aside, badge, empty, noMatch, path, said, summary } from "../lib/parts.js";
import { found, pathFacts } from "../lib/search.js";
import { chosenService, serviceText } from "../lib/services.js";
import { table } from "../lib/table.js";
import { toast } from "../lib/toasts.js";
import { countdown, duration, pathText } from "../lib/words.js";

/** @param {Api.Grant[]} grants */
export async function grantSection(grants) {
  const matching = await found(grants, (it) => pathFacts(it, it.group, it.reason, it.createdBy));
  const { rows, buttons } = ownPage(matching, "grant-page");
  const how =
    "Add one, and a job gets its Link with no person asked: `smm-agent with TARGET PORT --for 30m -- COMMAND`.";
  return h(
    "section",
    { class: "body" },
    h(
      "div",
      { class: "top" },
      h("h2", {}, "Grants"),
      may("link") && action("New grant", () => attempt(add)),
    ),
    rows.length > 0 && [summary(matching.length, "grant"), grantTable(rows), buttons],
    !rows.length && (grants.length ? noMatch("grant") : empty("No grants", how)),
  );
}

/** @param {Api.Grant[]} rows */
export function grantTable(rows) {
  return table("Grants", rows, (grant) => grant.id, {
    Grant: (grant) => [path(grant), grant.direct && aside("direct")],
    "At most": (grant) => [
      duration(grant.maxSeconds),
      grant.endsAt && aside("ends ", countdown(grant.endsAt)),
    ],
    Who: (grant) => (grant.group ? ["group ", said(grant.group)] : "root"),
    Reason: (grant) => [
      said(grant.reason),
      aside(`added by ${grant.createdBy}`, grant.file && `, in the policy file ${grant.file}`),
    ],
    State: (grant) =>
      grant.suspendedBy
        ? [badge("wait", "suspended"), aside(`by ${grant.suspendedBy}`)]
        : [
            badge("good", "standing"),
            grant.except?.map((it) =>
              aside(`except ${it.source} → ${it.target} ${serviceText(it)}`),
            ),
          ],
    Actions: (grant) => [
      !!(grant.suspendedBy || grant.except?.length) &&
        may("link") &&
        action("Resume", () => resume(grant)),
      !grant.file && may("link", "cut") && action("Remove", () => remove(grant), "danger"),
    ],
  });
}

async function add() {
  ask({
    title: "New grant",
    text: "It approves matching requests by itself.",
    fields: [
      await pathFields("Port", "22 or 30000-32767"),
      lifetimeField("At most", { chosen: 3600 }),
      field("Group on the source (without one, root alone)", "group"),
      directField(),
      reasonField(),
    ],
    verb: "Grant",
    request({ sourceNodeId, targetNodeId, seconds, group, direct, reason, ...service }) {
      const { protocol, ports } = chosenService(service);
      if (ports.length > 1) throw new Error("A grant has one port, or one range");
      const link = { sourceNodeId, targetNodeId, protocol, port: ports[0] ?? null };
      const terms = { maxSeconds: Number(seconds), group: group || null, direct: !!direct };
      return change("/grants", { ...link, ...terms, reason });
    },
    done({ replaced, suspendedBy, ...grant }) {
      toast("good", `${pathText(grant)} is granted, for up to ${duration(grant.maxSeconds)}.`);
      if (suspendedBy) toast("wait", `${suspendedBy} suspended this grant. Resume it to use it.`);
      if (!replaced) return;
      const kind = replaced.direct ? "direct grant" : "grant";
      const former = `${replaced.createdBy}'s ${kind} of up to ${duration(replaced.maxSeconds)}`;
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
    request: ({ reason }) => change("/grants/{id}/resume", { id: grant.id, reason }),
    done: () => toast("good", `The grant ${pathText(grant)} is resumed.`),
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
    request: ({ reason }) => change("/grants/{id}/remove", { id: grant.id, reason }),
    done: () => toast("good", `The grant ${pathText(grant)} is removed.`),
  });
}
