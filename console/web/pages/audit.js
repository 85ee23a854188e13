import { Problem } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { Pager, aside, empty, filter, path, said, table } from "../lib/parts.js";
import { duration } from "../lib/words.js";

/** They have a place of their own in a row. */
const SHOWN_APART = ["sourceNodeId", "targetNodeId", "protocol", "port", "reason"];

/** @param {URLSearchParams} params @returns {import("../lib/parts.js").View} */
export function audit(params) {
  const fresh = () =>
    new Pager("/audit", { actor: params.get("actor"), action: params.get("action") });
  let pager = fresh();
  const restart = () => (pager = fresh());
  return {
    controls: [
      filter(params, "actor", "Who, such as root", "search", restart),
      filter(params, "action", "Action, such as link.disable", "search", restart),
    ],
    async load() {
      /** @type {{rows: Api.AuditRecord[], buttons: import("../lib/dom.js").Child}} */
      let page;
      try {
        page = await pager.read();
      } catch (error) {
        if (!(error instanceof Problem && error.status === 404)) throw error;
        return empty("That name is not known", `${error.message}; ${error.hint}`);
      }
      const { rows, buttons } = page;
      if (!rows.length) {
        return params.size
          ? empty("No record matches", "Clear the boxes above to see all.")
          : empty(
              "Nothing has been done yet",
              "Add a node or open a Link, and it is recorded here.",
            );
      }
      return [
        table(rows, (record) => record.sequence, {
          When: ({ recordedAt }) => h("time", { datetime: recordedAt }, moment(recordedAt)),
          Who: (record) => [said(record.actor), record.from && aside(`from ${record.from}`)],
          Action: (record) => h("code", {}, record.action),
          Subject: ({ subject, details }) =>
            details.port ? path(/** @type {any} */ (details)) : subject,
          Details: ({ details }) => [said(String(details.reason ?? "")), others(details)],
        }),
        buttons,
      ];
    },
  };
}

/** @param {string} at */
function moment(at) {
  return new Date(at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
}

/** @param {Record<string, unknown>} details */
function others(details) {
  const spell = (/** @type {string} */ name, /** @type {unknown} */ value) => {
    if (name.endsWith("Seconds"))
      return `${name.replace("Seconds", "")} ${duration(Number(value))}`;
    if (name.endsWith("At")) return `${name.replace(/At$/, "")} ${moment(String(value))}`;
    const text = typeof value === "string" ? value : JSON.stringify(value);
    return `${name.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`)} ${text}`;
  };
  const parts = Object.entries(details)
    .filter(([name, value]) => !SHOWN_APART.includes(name) && String(value ?? "") !== "")
    .map(([name, value]) => spell(name, value));
  return parts.length > 0 && aside(said(parts.join(" · ")));
}
