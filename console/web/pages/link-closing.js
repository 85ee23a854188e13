// Disabling a Link, a node's Links or all of them, and undoing that.

import { change } from "../lib/api.js";
import { reasonField, serviceFields } from "../lib/fields.js";
import { ask } from "../lib/forms.js";
import { carries, chosenService, serviceText } from "../lib/services.js";
import { toast } from "../lib/toasts.js";
import { count, pathText } from "../lib/words.js";

/** In one request. */
export const MAX_PORTS = 1024;

export const DISABLING =
  "Live connections stop too. Grants are suspended, and the policy file cannot open what you disable.";

/** @param {Routes.Path[]} links They differ only in their ports. @returns {Api.LinkSet} */
export function setOf(links) {
  const { sourceNodeId, targetNodeId, protocol } = links[0];
  return { sourceNodeId, targetNodeId, protocol, ports: links.flatMap((link) => link.port ?? []) };
}

/** As in `a → b tcp/80,443`. @param {Api.LinkSet} set */
export function setText({ ports = [], ...rest }) {
  return pathText({ ...rest, port: ports.join() });
}

/** One service for each port or range. @param {Pick<Api.LinkSet, "protocol" | "ports">} set */
export function parts({ protocol, ports = [] }) {
  return (ports.length ? ports : [null]).map((port) => ({ protocol, port }));
}

/** @param {Api.Link} link */
export function disable(link) {
  ask({
    title: `Disable ${pathText(link)}`,
    text: DISABLING,
    fields: reasonField(),
    verb: "Disable",
    danger: true,
    request: ({ reason }) => change("/links/disable", { select: { links: setOf([link]) }, reason }),
    done: ({ changedIds }) =>
      toast("good", `${pathText(link)} ${changedIds.length ? "is" : "was already"} disabled.`),
  });
}

/** @param {Api.Link} link A wide one. */
export function disablePart(link) {
  const { sourceNodeId, targetNodeId, protocol } = link;
  ask({
    title: `Disable a port of ${pathText(link)}`,
    text: "The rest of the Link stays open. Live connections to the port stop, whichever Link they use.",
    fields: [
      serviceFields("Ports", "3306", protocol === "all" ? ["tcp", "udp", "ping"] : [protocol]),
      reasonField(),
    ],
    verb: "Disable",
    danger: true,
    request(values) {
      const service = chosenService(values);
      const stray = parts(service).find((part) => !carries(link, part));
      if (stray) throw new Error(`${serviceText(stray)} is no part of this Link`);
      const links = { sourceNodeId, targetNodeId, ...service };
      return change("/links/disable", { select: { links }, reason: values.reason });
    },
    done: (_, values) =>
      toast("good", `${setText({ ...link, ...chosenService(values) })} is disabled.`),
  });
}

/** @param {string} node Or a tag. */
export function disableNode(node) {
  ask({
    title: `Disable every Link of ${node}`,
    text: `${DISABLING} “Undo disable” brings it all back.`,
    fields: reasonField(),
    verb: "Disable",
    danger: true,
    request: ({ reason }) => change("/links/disable", { select: { node }, reason }),
    done: (changes) => toast("good", `${node}: ${disabled(changes)}`),
  });
}

export function disableAll() {
  ask({
    title: "Disable every Link of the mesh",
    text: `This takes no notice of the search. ${DISABLING} The Blocks page can undo it.`,
    toType: "all",
    fields: reasonField(),
    verb: "Disable",
    danger: true,
    request: ({ reason }) => change("/links/disable", { select: "all", reason }),
    done: (changes) => toast("good", disabled(changes)),
  });
}

/** @param {Api.Selection} select @param {string} what */
export function undo(select, what) {
  ask({
    title: `Undo the disable of ${what}`,
    text: "Permits that have time left come back, and grants resume. What another disable closed stays closed, and jobs must ask again.",
    fields: reasonField(),
    verb: "Undo",
    request: ({ reason }) => change("/links/undo", { select, reason }),
    done({ changed, restoredPermits, resumedGrants, releasedLinks }) {
      if (!changed) return toast("wait", "There was no such disable to undo, so nothing changed.");
      const back = `${count(restoredPermits, "permit")} restored, ${count(resumedGrants, "grant")} resumed`;
      toast("good", `Undone: ${back}, and ${count(releasedLinks, "Link")} released.`);
    },
  });
}

/** @param {Api.LinkChanges} changes */
function disabled({ links, changedIds, suspendedGrants = 0, unrecorded }) {
  if (unrecorded && !links.length) return "The Links are cut.";
  return `${count(changedIds.length, "Link")} disabled, and ${count(suspendedGrants, "grant")} suspended.`;
}
