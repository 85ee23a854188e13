// The hubs, and whether a standby could take over.

import { change, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { reasonField } from "../lib/fields.js";
import { ask } from "../lib/forms.js";
import { action, aside, badge } from "../lib/parts.js";
import { table } from "../lib/table.js";
import { toast } from "../lib/toasts.js";
import { prose } from "../lib/words.js";

/** @type {Record<Api.HubState, Parameters<typeof badge>>} */
const STATES = {
  active: ["good", "active"],
  ready: ["good", "ready"],
  "not-ready": ["bad", "not ready"],
  unreachable: ["bad", "unreachable"],
  invited: ["wait", "invited"],
};

/** @param {Api.HubInfo[]} hubs */
export function hubSection(hubs) {
  const verdict = hubs.some((hub) => hub.state === "ready")
    ? "A standby could take over now."
    : "No standby could take over now.";
  return h(
    "section",
    { class: "body", "data-key": "hubs" },
    h("h2", {}, "Hubs"),
    h(
      "p",
      {},
      hubs.length > 1 ? verdict : prose("This hub is alone. `smm hub add` adds a standby."),
    ),
    hubs.length > 1 &&
      table("Hubs", hubs, (hub) => hub.name, {
        Hub: (hub) => [hub.name, aside(hub.endpoint)],
        State: (hub) => [badge(...STATES[hub.state]), hub.cause && aside(hub.cause)],
        Version: (hub) => hub.version ?? "",
        Actions: (hub) =>
          may("admin") && [
            hub.state === "ready" && action("Promote", () => promote(hub.name)),
            !hub.isHere && action("Remove", () => remove(hub.name), "danger"),
          ],
      }),
  );
}

/** @param {string} name */
function promote(name) {
  ask({
    title: `Promote ${name}`,
    text: "It becomes the active hub. Traffic pauses for a moment, and the console moves there.",
    fields: reasonField(),
    verb: "Promote",
    request: ({ reason }) => change("/hubs/{id}/promote", { id: name, reason }),
    done: () => toast("good", `${name} is now the active hub.`),
  });
}

/** @param {string} name */
function remove(name) {
  ask({
    title: `Remove ${name}`,
    text: "It can no longer take over. Its disk still holds the mesh's keys, so wipe it.",
    fields: reasonField(),
    verb: "Remove",
    danger: true,
    request: ({ reason }) => change("/hubs/{id}/remove", { id: name, reason }),
    done: () => toast("good", `${name} is removed.`),
  });
}
