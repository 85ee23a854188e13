// Operators and automations, with their rights and the devices that they are logged in on.

import { param } from "../lib/address.js";
import { all, get, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { menu, searchBox } from "../lib/filters.js";
import { ownPage } from "../lib/paging.js";
import { action, aside, badge, empty, noMatch, nodeLink } from "../lib/parts.js";
import { rightsList } from "../lib/rights.js";
import { found } from "../lib/search.js";
import { table } from "../lib/table.js";
import { actorName, ago, countdown, secondsUntil } from "../lib/words.js";
import { explainAdding, revokeLogin, revokeOperator } from "./operator-forms.js";
import { admit, ssoSection } from "./sso.js";

/** @type {Record<Api.DeviceStatus, import("../lib/parts.js").Tone>} */
const TONES = {
  active: "good",
  invited: "busy",
  suspended: "wait",
  expired: "quiet",
  revoked: "quiet",
};

const PURPOSE =
  "An operator manages the mesh from another machine. `smm operator add` prints a code for one.";

/** @returns {import("../lib/parts.js").View} */
export function operators() {
  const statuses = Object.keys(TONES).map((status) => [status]);
  return {
    actions: may("admin") && action("Add operator", explainAdding, "primary"),
    controls: [searchBox("Search by name or device"), menu("Status", "status", statuses)],
    async load() {
      const [everyone, sso] = await Promise.all([all("/devices", {}), get("/sso")]);
      const ofStatus = everyone.filter(({ status }) => status === (param("status") ?? status));
      const matching = await found(ofStatus, ({ deviceId, logins = [] }) => ({
        source: deviceId,
        words: logins.map((login) => login.label),
      }));
      const { rows, buttons } = ownPage(matching, "page");
      const logins = rows.flatMap((row) => row.logins ?? []).filter(isStanding);
      return [
        rows.length > 0 && [operatorTable(rows), buttons],
        !rows.length && (everyone.length ? noMatch("operator") : empty("No operators", PURPOSE)),
        logins.length > 0 && [h("h2", {}, "Their devices"), deviceTable(logins)],
        ssoSection(sso),
      ];
    },
  };
}

/** @param {Api.Device[]} rows */
function operatorTable(rows) {
  return table("Operators", rows, (row) => row.deviceId, {
    Name: ({ deviceId, role, addedBy, sso }) => [
      deviceId,
      sso && aside(`by single sign-on, as ${sso.actor}`),
      role === "Automation" && aside("an automation"),
      addedBy && aside(`added by ${actorName(addedBy)}`),
    ],
    Status: status,
    May: ({ sourceNodeId, rights = [] }) =>
      sourceNodeId ? ["read the Links from ", nodeLink(sourceNodeId)] : rightsList(rights),
    "Last used": lastUse,
    Actions: (row) =>
      row.status !== "revoked"
        ? may("admin") && action("Revoke", () => revokeOperator(row), "danger")
        : row.sso && may("admin") && action("Let in", () => admit(row)),
  });
}

/** @param {Api.Login[]} rows */
function deviceTable(rows) {
  return table("Devices", rows, (login) => `${login.operator}/${login.label}`, {
    Operator: (login) => login.operator,
    Device: ({ label, addedBy, addedFrom }) => [
      label,
      addedBy && aside(`added by ${actorName(addedBy)}`, addedFrom && ` on ${addedFrom}`),
    ],
    Status: status,
    Ends: ({ endsAt, renews, rotated }) =>
      secondsUntil(endsAt) > 0
        ? [countdown(endsAt), renews && aside("unless renewed"), rotated && aside("rotated")]
        : ago(endsAt),
    "Last used": lastUse,
    Actions: (login) => action("Revoke", () => revokeLogin(login), "danger"),
  });
}

/** @param {Api.Login} login */
function isStanding(login) {
  return login.status !== "revoked";
}

/** @param {Api.Device | Api.Login} row */
function status({ status, suspendedWith = [] }) {
  const nodes = suspendedWith.map((node, at) => [at > 0 && ", ", nodeLink(node)]);
  return [badge(TONES[status], status), status === "suspended" && aside("with ", nodes)];
}

/** @param {Api.Device | Api.Login} row */
function lastUse({ lastUsedAt, lastUsedFrom }) {
  return lastUsedAt ? [ago(lastUsedAt), lastUsedFrom && aside(lastUsedFrom)] : aside("never");
}
