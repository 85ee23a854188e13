// The hub's CA, and its rotation.

import { change, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { reasonField } from "../lib/fields.js";
import { ask } from "../lib/forms.js";
import { ownPage } from "../lib/paging.js";
import { action, aside, badge, nodeLink } from "../lib/parts.js";
import { table } from "../lib/table.js";
import { toast } from "../lib/toasts.js";
import { ago, prose } from "../lib/words.js";

const BACK_UP = "Make a backup now, with `sudo smm-control backup`.";

/** @param {Api.CaStatus} ca */
export function caSection({ fingerprint, rotatedAt, rotation, oldKeys }) {
  const waiting = rotation?.waiting ?? [];
  return h(
    "section",
    { class: "body", "data-key": "ca" },
    h("h2", {}, "Certificate authority"),
    h(
      "div",
      { class: "card facts" },
      h(
        "div",
        {},
        h("code", {}, fingerprint),
        aside(rotatedAt ? ["made ", ago(rotatedAt)] : "the hub's first CA"),
        oldKeys.length > 0 && aside(`Older keys that still work: ${oldKeys.join(", ")}`),
      ),
      rotation && badge("wait", `${rotation.moved} of ${rotation.moved + waiting.length} moved`),
      rotation
        ? may("admin") && action("Finish rotation", () => finish(waiting.length > 0), "danger")
        : may("admin") && action("Rotate", rotate),
    ),
    waiting.length > 0 && waitingTable(waiting),
  );
}

/** @param {Api.CertificateHolder[]} waiting */
function waitingTable(waiting) {
  const { rows, buttons } = ownPage(waiting, "ca-page");
  const isNode = (/** @type {Api.CertificateHolder} */ { role }) => role === "Agent";
  return [
    table("Yet to move", rows, ({ role, name }) => `${role} ${name}`, {
      "Yet to move": (it) =>
        isNode(it) ? ["node ", nodeLink(it.name)] : `${it.role.toLowerCase()} ${it.name}`,
      Moves: (it) => (isNode(it) ? "at its next report" : prose("at its next `smm` command")),
    }),
    buttons,
  ];
}

function rotate() {
  ask({
    title: "Rotate the CA",
    text: "Nodes and logins move to a new CA by themselves. No Link is interrupted.",
    fields: reasonField(),
    verb: "Rotate",
    request: ({ reason }) => change("/ca/rotate", { reason }),
    done: () => toast("good", prose(`The rotation is under way. ${BACK_UP}`)),
  });
}

/** @param {boolean} force */
function finish(force) {
  ask({
    title: "Finish the rotation",
    text: force
      ? "Some have yet to move. They are locked out, and need new codes."
      : "A console session that began with a certificate of the old CA ends.",
    fields: reasonField(),
    verb: "Finish",
    danger: true,
    toType: force ? "lock out" : undefined,
    request: ({ reason }) => change("/ca/finish", { force, reason }),
    done: () => toast("good", prose(`The old CA's certificates are refused. ${BACK_UP}`)),
  });
}
