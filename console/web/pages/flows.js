import { param } from "../lib/address.js";
import { timeBox } from "../lib/filters.js";
import { answerPage } from "../lib/paging.js";
import { aside, badge, empty } from "../lib/parts.js";
import { gapCard, pastPath, pastPermit, pathBoxes, pathFilter, timeCell } from "../lib/past.js";
import { serviceText } from "../lib/services.js";
import { table } from "../lib/table.js";
import { bytes, moment } from "../lib/words.js";

/** @type {Record<Api.FlowState, import("../lib/parts.js").Tone>} */
const TONES = { open: "good", closed: "quiet", cut: "drain", unanswered: "quiet", lost: "wait" };

/** @returns {import("../lib/parts.js").View} */
export function flows() {
  return {
    controls: [pathBoxes(), timeBox("Since", "since"), timeBox("Until", "until")],
    async load() {
      const filter = { ...pathFilter(), since: param("since"), until: param("until") };
      const { answer, buttons } = await answerPage("/flows", filter);
      if (!answer.flows.length) {
        const title = `No such connection is recorded since ${moment(answer.since)}`;
        const how =
          "Each connection that a Link passes appears here, with its bytes and its permit.";
        return [gapCard(answer.gaps), empty(title, how), buttons];
      }
      return [
        gapCard(answer.gaps),
        table("Connections", answer.flows, key, {
          Path: (flow) => [
            pastPath(flow, serviceText(flow)),
            flow.direct && aside("went directly"),
          ],
          Began: (flow) => (flow.since ? timeCell(flow.since) : "unknown"),
          State: (flow) => [
            badge(TONES[flow.state], flow.state),
            flow.until && aside(timeCell(flow.until)),
          ],
          Sent: (flow) => size(flow.bytesSent),
          Received: (flow) => size(flow.bytesReceived),
          Permit: (flow) => (flow.permits.length ? flow.permits.map(pastPermit) : "unknown"),
        }),
        buttons,
      ];
    },
  };
}

/** @param {number | null | undefined} count */
function size(count) {
  return typeof count === "number" ? bytes(count) : "unknown";
}

/** @param {Api.Flow} flow */
function key(flow) {
  const { source, target, sourcePort, since } = flow;
  return [source.address, sourcePort, target.address, serviceText(flow), since].join(" ");
}
