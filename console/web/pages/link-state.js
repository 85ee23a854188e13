// A Link's state, in words.

import { session } from "../lib/api.js";
import { exceptText } from "../lib/services.js";

/** @import { Tone } from "../lib/parts.js" */

/** @type {Record<Api.ActualState, [Tone, string]>} */
export const STATES = {
  Active: ["good", "open"],
  PendingActivation: ["wait", "waiting"],
  Suspended: ["wait", "suspended"],
  Blocked: ["bad", "closed by root"],
  Connecting: ["wait", "connecting"],
  Disconnecting: ["wait", "disconnecting"],
  Draining: ["drain", "draining"],
  Failed: ["bad", "failed"],
  Partial: ["bad", "not confirmed closed"],
  Disabled: ["quiet", "disabled"],
};

/** @param {string} state @returns {[Tone, string]} */
export function stateName(state) {
  if (state === "Active" && session.isOutage) return ["bad", "closed by the outage"];
  return STATES[/** @type {Api.ActualState} */ (state)];
}

/** @param {Api.Link} link @returns {[Tone, string]} */
export function shortState(link) {
  if (link.actualState === "Disabled") return ["quiet", link.disabledBy ? "disabled" : "expired"];
  return link.effective ? stateName(link.actualState) : ["quiet", "replaced"];
}

/** With the parts of a wide Link that do not pass. @param {Api.Link} link @returns {[Tone, string]} */
export function exactState(link) {
  const [tone, word] = shortState(link);
  const except = link.effective && link.desiredState === "Active" && exceptText(link);
  return [tone, except ? `${word}, ${except}` : word];
}

/** Whether `longState` has a node to name. @param {Api.Link} link */
export function waitsForNode(link) {
  return link.effective && ["PendingActivation", "Suspended"].includes(link.actualState);
}

/** @param {Api.Link} link @param {Api.Node[]} nodes @returns {[Tone, string]} */
export function longState(link, nodes) {
  if (!waitsForNode(link)) return exactState(link);
  const names = (/** @type {(node: Api.Node) => boolean} */ test) =>
    nodes
      .filter((node) => [link.sourceNodeId, link.targetNodeId].includes(node.nodeId) && test(node))
      .map((node) => node.nodeId)
      .join(" and ") || "a node";
  if (link.actualState === "PendingActivation") {
    return ["wait", `waiting for ${names((node) => !node.publicKey && !node.resource)} to join`];
  }
  const barred = names(
    (node) => node.status === "quarantined" && !node.exceptFrom.includes(link.sourceNodeId),
  );
  return ["wait", `suspended: ${barred} in quarantine`];
}
