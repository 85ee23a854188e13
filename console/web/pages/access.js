import { param } from "../lib/address.js";
import { timeBox } from "../lib/filters.js";
import { answerPage } from "../lib/paging.js";
import { aside, badge, empty } from "../lib/parts.js";
import { gapCard, pastPath, pastPermit, pathBoxes, pathFilter, timeCell } from "../lib/past.js";
import { exceptText, serviceText } from "../lib/services.js";
import { table } from "../lib/table.js";
import { moment } from "../lib/words.js";

/** @returns {import("../lib/parts.js").View} */
export function access() {
  return {
    controls: [pathBoxes(), timeBox("At", "at")],
    async load() {
      const at = param("at");
      const { answer, buttons } = await answerPage("/access", { ...pathFilter(), at });
      const when = at ? `at ${moment(answer.since)}` : "now";
      if (!answer.access.length) {
        const title = answer.gaps.length
          ? `The hub cannot tell who had access ${when}`
          : `No such Link ${at ? "was" : "is"} open ${when}`;
        const how = "Choose a node and a moment, to see who could reach it and under which permit.";
        return [gapCard(answer.gaps), empty(title, how), buttons];
      }
      return [
        gapCard(answer.gaps),
        table(`Access ${when}`, answer.access, key, {
          Path: (span) => [
            pastPath(span, serviceText(span)),
            span.except.length > 0 && aside(exceptText(span)),
            span.isDraining && badge("drain", "draining"),
          ],
          Since: (span) => timeCell(span.since),
          Until: (span) => (span.until ? timeCell(span.until) : "no end"),
          Permit: (span) => pastPermit(span.permit),
        }),
        buttons,
      ];
    },
  };
}

/** @param {Api.AccessSpan} span */
function key(span) {
  const { source, target, permit, since, isDraining } = span;
  return [source.name, target.name, serviceText(span), permit.id, since, isDraining].join(" ");
}
