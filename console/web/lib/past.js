// What the pages about the past share: their filters, their gaps, and nodes and permits as they were.

import { param } from "./address.js";
import { h } from "./dom.js";
import { searchBox } from "./filters.js";
import { aside, route, said } from "./parts.js";
import { actorName, moment, sentence } from "./words.js";

export function pathBoxes() {
  return [
    searchBox("From: a node or tag:NAME", "from"),
    searchBox("To: a node or tag:NAME", "to"),
    searchBox("Port, such as 22 or 53/udp", "port"),
  ];
}

export function pathFilter() {
  return { from: param("from"), to: param("to"), port: param("port") };
}

/** @param {Api.Gap[]} gaps */
export function gapCard(gaps) {
  const when = (/** @type {Api.Gap} */ { cause, since, until }) =>
    ["not-begun", "retention"].includes(cause)
      ? `Before ${moment(until)}`
      : `From ${moment(since)} to ${moment(until)}`;
  const item = (/** @type {Api.Gap} */ gap) =>
    h(
      "li",
      {},
      when(gap),
      gap.source && `, in connections from ${gap.source}`,
      gap.target && `, in direct connections to ${gap.target}`,
      ". ",
      sentence(gap.detail),
    );
  const heading = h("strong", {}, "This list may be incomplete");
  return (
    gaps.length > 0 &&
    h(
      "div",
      { class: "card caveat wait", "data-key": "gaps" },
      heading,
      h("ul", {}, gaps.map(item)),
    )
  );
}

/** Names lead nowhere, as another node may have them now.
 * @param {{source: Api.PastNode, target: Api.PastNode}} row @param {string} port */
export function pastPath({ source, target }, port) {
  const name = (/** @type {Api.PastNode} */ node) => node.name ?? node.address;
  return [route(name(source), name(target), port), notes(source), notes(target)];
}

/** @param {Api.PastPermit} permit */
export function pastPermit({ kind, owner, approvedBy, revision, file, reason }) {
  const approval = approvedBy ? `, approved by ${actorName(approvedBy)}` : "";
  const named = file && file !== "default" ? ` ${file}` : "";
  const words = `${kind}${named} by ${actorName(owner)}${revision ? `, revision ${revision}` : ""}${approval}`;
  return h("div", {}, said(words), reason && aside(said(reason)));
}

/** @param {string} at */
export function timeCell(at) {
  return h("time", { datetime: at }, moment(at));
}

/** @param {Api.PastNode} node */
function notes({ name, nameNow, job }) {
  const ofJob = job && [job.repository ?? job.subject, job.ref, job.run && `run ${job.run}`];
  return [
    nameNow && aside(`${name} is now ${nameNow}`),
    ofJob && aside(`${name} was the job `, said(ofJob.filter(Boolean).join(", "))),
  ];
}
