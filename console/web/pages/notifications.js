// The targets of notifications, and their failures.

import { change, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { choice, field, listed, reasonField } from "../lib/fields.js";
import { ask, attempt, show } from "../lib/forms.js";
import { action, aside, badge, copyable, empty, said } from "../lib/parts.js";
import { table } from "../lib/table.js";
import { toast } from "../lib/toasts.js";
import { actorName, ago, count } from "../lib/words.js";

/** @type {Record<Api.DeliveryStatus, import("../lib/parts.js").Tone>} */
const TONES = { untried: "quiet", delivered: "good", failing: "bad" };

const FORMATS = [
  ["standard", "The event, and a text for Slack"],
  ["slack", "The text alone"],
];

/** @param {Api.NotificationTarget[]} targets */
export function targetSection(targets) {
  const how = "A target is a chat or a webhook that is told of events. `smm notify add` makes one.";
  return h(
    "section",
    { class: "body", "data-key": "notifications" },
    h("h2", {}, "Notifications"),
    targets.length ? targetTable(targets) : empty("Nobody is notified", how),
  );
}

export function addTarget() {
  ask({
    title: "Add a target",
    text: "Give the events with commas between. `node.*` stands for a family, and `*` for all.",
    fields: [
      field("Name", "name", { required: true, placeholder: "chat" }),
      field("Webhook URL", "url", { required: true, type: "url", placeholder: "https://" }),
      field("Events", "events", { required: true, value: "request.pending, node.quarantined" }),
      choice("Message", "format", FORMATS, "standard"),
      reasonField(),
    ],
    verb: "Add",
    request: ({ name, url, events, format, reason }) =>
      change("/notifications", {
        name,
        url,
        on: listed(events),
        format: /** @type {Api.MessageFormat} */ (format),
        reason,
      }),
    done: showSecret,
  });
}

/** @param {Api.NotificationTarget[]} targets */
function targetTable(targets) {
  return table("Notifications", targets, (target) => target.name, {
    Target: ({ name, site }) => [name, aside(site)],
    Events: ({ on }) => on.join(", "),
    Status: ({ status, failure, lastDeliveredAt }) => [
      badge(TONES[status], status),
      failure && [
        aside(said(failure.cause)),
        aside(`${count(failure.attempts, "attempt")}, the first `, ago(failure.since)),
      ],
      lastDeliveredAt && aside("last delivered ", ago(lastDeliveredAt)),
    ],
    Waiting: ({ waiting }) => String(waiting),
    Lost: ({ lost, lastLostAt }) => [String(lost), lastLostAt && aside(ago(lastLostAt))],
    Reason: (target) => [said(target.reason), aside(`added by ${actorName(target.createdBy)}`)],
    Actions: ({ name }) => [
      may("admin") && action("Test", () => test(name)),
      may("admin") && action("Remove", () => remove(name), "danger"),
    ],
  });
}

/** @param {Api.NotificationTargetAdded} added */
function showSecret({ target, secret }) {
  const dialog = show(
    `${target.name} is added`,
    h("p", {}, "A receiver checks signatures with this secret, which is shown only now."),
    copyable(secret, "Copy secret"),
    h("footer", {}, h("button", { class: "primary", onclick: () => dialog.close() }, "Done")),
  );
}

/** @param {string} id */
function test(id) {
  return attempt(async () => {
    await change("/notifications/{id}/test", { id }).send();
    toast("good", `The target ${id} took the test message.`);
  });
}

/** @param {string} id */
function remove(id) {
  ask({
    title: `Remove the target ${id}`,
    text: "It gets no more messages, not even those that are waiting.",
    fields: reasonField(),
    verb: "Remove",
    danger: true,
    request: ({ reason }) => change("/notifications/{id}/remove", { id, reason }),
    done: () => toast("good", `The target ${id} is removed.`),
  });
}
