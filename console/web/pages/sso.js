// The part of the Operators page about single sign-on.

import { change, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { reasonField } from "../lib/fields.js";
import { ask } from "../lib/forms.js";
import { action, aside, empty, said } from "../lib/parts.js";
import { rightsList } from "../lib/rights.js";
import { table } from "../lib/table.js";
import { toast } from "../lib/toasts.js";
import { actorName, duration } from "../lib/words.js";
import { explainCommand } from "./operator-forms.js";

/** @param {Api.Sso} sso */
export function ssoSection({ provider, roles }) {
  const off = "`smm sso set` lets people sign in with your OpenID Connect provider.";
  return h(
    "section",
    { class: "body", "data-key": "sso" },
    h("h2", {}, "Single sign-on"),
    provider ? [about(provider), roleTable(roles)] : empty("No provider", off),
  );
}

/** @param {Api.Device} person */
export function admit({ deviceId: id }) {
  ask({
    title: `Let ${id} in again`,
    text: "They can sign in, with the roles of their groups. Their earlier logins stay revoked.",
    fields: reasonField(),
    verb: "Let in",
    request: ({ reason }) => change("/devices/{id}/admit", { id, reason }),
    done: () => toast("good", `${id} may sign in.`),
  });
}

/** @param {Api.SsoProvider} provider */
function about({ issuer, recheckSeconds }) {
  const within = `. Somebody who is removed there loses access within ${duration(recheckSeconds, 4)}.`;
  return [
    h("p", {}, "People sign in at ", said(issuer), within),
    h(
      "div",
      { class: "buttons" },
      may("admin") && action("Map a group", explainMapping),
      may("admin") && action("Turn off", turnOff, "danger"),
    ),
  ];
}

/** @param {Api.SsoRole[]} roles */
function roleTable(roles) {
  if (!roles.length)
    return empty("No group has a role", "Nobody can sign in until `smm sso map` gives one.");
  return table("Roles", roles, (role) => `group:${role.group}`, {
    Group: (role) => [said(role.group), aside(`mapped by ${actorName(role.createdBy)}`)],
    May: (role) => rightsList([role.rights]),
    Actions: (role) => may("admin") && action("Unmap", () => unmap(role), "danger"),
  });
}

function explainMapping() {
  explainCommand(
    "Map a group",
    "smm sso map GROUP --may link --to tag:TAG --max 8h",
    "It replaces any role that the group has.",
  );
}

/** @param {Api.SsoRole} role */
function unmap({ group }) {
  ask({
    title: "Take a group's role away",
    text: "Its members lose the role at once. Those who have no other are signed out.",
    fields: [h("p", {}, "The group is ", said(group), "."), reasonField()],
    verb: "Unmap",
    danger: true,
    request: ({ reason }) => change("/sso/roles/remove", { group, reason }),
    done: () => toast("good", "The group has no role now."),
  });
}

function turnOff() {
  ask({
    title: "Turn single sign-on off",
    text: "Every login by it ends at once. The hub forgets the provider and the roles.",
    fields: reasonField(),
    verb: "Turn off",
    danger: true,
    toType: "off",
    request: ({ reason }) => change("/sso/remove", { reason }),
    done: () => toast("good", "Single sign-on is off."),
  });
}
