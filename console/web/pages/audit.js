import { address, param } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { searchBox, timeBox } from "../lib/filters.js";
import { hubPage } from "../lib/paging.js";
import { aside, empty, noMatch, path, said, summary } from "../lib/parts.js";
import { table } from "../lib/table.js";
import { duration, hasId, moment, spaced } from "../lib/words.js";

/** They have a place of their own in a row. */
const SHOWN_APART = ["sourceNodeId", "targetNodeId", "protocol", "port", "link", "reason"];

/** @returns {import("../lib/parts.js").View} */
export function audit() {
  return {
    controls: [
      searchBox("Node, tag:NAME, key or login", "subject"),
      searchBox("Action, such as disable", "action"),
      searchBox("Who, such as root", "actor"),
      timeBox("Since", "since"),
      timeBox("Until", "until"),
    ],
    async load() {
      const { rows, total, buttons } = await hubPage("/audit", {
        subject: param("subject"),
        action: param("action"),
        actor: param("actor"),
        since: param("since"),
        until: param("until"),
        count: true,
      });
      if (!rows.length) {
        const how = "Add a node or open a Link, and it is recorded here.";
        return address().params.size ? noMatch("record") : empty("Nothing has been done yet", how);
      }
      return [
        summary(total, "record"),
        table("Audit records", rows, (record) => record.sequence, {
          When: ({ recordedAt }) => h("time", { datetime: recordedAt }, moment(recordedAt)),
          Who: (record) => [said(record.actor), record.from && aside(`from ${record.from}`)],
          Action: (record) => h("code", {}, record.action),
          Subject: subject,
          Details: ({ details }) => [said(Object(details).reason), others(Object(details))],
        }),
        buttons,
      ];
    },
  };
}

/** @param {Api.AuditRecord} record */
function subject({ subject, details }) {
  const about = Object(details);
  if (about.protocol && about.sourceNodeId) return path(about);
  return about.link?.replace("->", "→") ?? (!hasId(subject) && subject);
}

/** @param {object} details */
function others(details) {
  const parts = Object.entries(details)
    .filter(([name, value]) => !SHOWN_APART.includes(name) && String(value ?? "") !== "")
    .map(([name, value]) => spell(name, value))
    .filter((text) => !hasId(text));
  return parts.length > 0 && aside(said(parts.join(" · ")));
}

/** @param {string} name @param {unknown} value @returns {string} */
function spell(name, value) {
  if (name.endsWith("Seconds")) return `${spaced(name.slice(0, -7))} ${duration(Number(value))}`;
  if (name.endsWith("At")) return `${spaced(name.slice(0, -2))} ${moment(String(value))}`;
  if (Array.isArray(value))
    return `${spaced(name)} ${value.map((it) => spell("", it).trim()).join(", ")}`;
  if (!(value instanceof Object)) return `${spaced(name)} ${value}`;
  return `${spaced(name)} ${Object.entries(value)
    .filter(([, it]) => it !== null)
    .map((entry) => spell(...entry))
    .join(", ")}`;
}
