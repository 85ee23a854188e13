// Revoking operators and their devices. A session cannot make credentials, so it cannot add one.

import { change } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { reasonField, tickField } from "../lib/fields.js";
import { ask, show } from "../lib/forms.js";
import { copyable } from "../lib/parts.js";
import { toast } from "../lib/toasts.js";
import { prose } from "../lib/words.js";

export function explainAdding() {
  explainCommand(
    "Add an operator",
    "smm operator add NAME --may link --to tag:TAG --max 8h",
    "Without `--may`, the operator may do everything. `smm device add` gives one a further device, and `smm device rotate` a new login.",
  );
}

/** @param {string} title @param {string} command @param {string} more */
export function explainCommand(title, command, more) {
  const dialog = show(
    title,
    h(
      "p",
      {},
      "The console cannot make credentials. Run this, with your own words for those in capitals:",
    ),
    copyable(command, "Copy command"),
    h("p", {}, prose(more)),
    h("footer", {}, h("button", { class: "primary", onclick: () => dialog.close() }, "Done")),
  );
}

/** @param {Api.Device} operator */
export function revokeOperator({ deviceId: id }) {
  ask({
    title: `Revoke ${id}`,
    text: "The logins on all its devices end at once. Its unused codes become void, and its change orders are paused.",
    fields: [
      tickField("Also end all that it has opened or handed out", "cascade"),
      tickField("In that case, leave its nodes and tags", "keepNodes"),
      reasonField(),
    ],
    verb: "Revoke",
    danger: true,
    /** @returns {import("../lib/api.js").Change<object>} */
    request: ({ reason, cascade, keepNodes }) =>
      cascade
        ? change("/devices/{id}/cascade", { id, reason, keepNodes: !!keepNodes })
        : change("/devices/{id}/revoke", { id, reason }),
    done: (answer) => {
      toast("good", `${id} is revoked.`);
      const { left = [] } = /** @type {{ left?: string[] }} */ (answer);
      if (left.length) toast("wait", `This stays, so check it: ${left.join("; ")}.`);
    },
  });
}

/** @param {Api.Login} login */
export function revokeLogin({ operator: id, label }) {
  ask({
    title: `Revoke the login of ${id} on ${label}`,
    text: "It ends at once. The logins on other devices stay.",
    fields: reasonField(),
    verb: "Revoke",
    danger: true,
    request: ({ reason }) => change("/devices/{id}/logins/revoke", { id, label, reason }),
    done: () => toast("good", `The login of ${id} on ${label} is revoked.`),
  });
}
