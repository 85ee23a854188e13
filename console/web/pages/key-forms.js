// Revoking and resuming keys and trusts. A session cannot make credentials, so it cannot add one.

import { change } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { reasonField, tickField } from "../lib/fields.js";
import { ask, show } from "../lib/forms.js";
import { copyable } from "../lib/parts.js";
import { toast } from "../lib/toasts.js";
import { count, prose } from "../lib/words.js";

const ADDING = {
  key: {
    command: "smm key add NAME --tag TAG --ephemeral",
    more: "It prints the key once. `--uses 50` and `--expires 30d` limit it. Without `--ephemeral`, its nodes stay until you remove them.",
  },
  trust: {
    command:
      "smm trust add NAME --issuer https://token.actions.githubusercontent.com --audience smm --claim repository_id=ID --claim ref=refs/heads/main --tag TAG",
    more: "That is for GitHub Actions. For GitLab, use `--issuer https://gitlab.com` and the claim `project_id`.",
  },
};

/** @param {Api.KeyKind} kind */
export function explainAdding(kind) {
  const dialog = show(
    `Add a ${kind}`,
    h(
      "p",
      {},
      "The console cannot make credentials. Run this, with your own words for those in capitals:",
    ),
    copyable(ADDING[kind].command, "Copy command"),
    h("p", {}, prose(ADDING[kind].more)),
    h("footer", {}, h("button", { class: "primary", onclick: () => dialog.close() }, "Done")),
  );
}

/** Of one that is revoked already, it removes the nodes. @param {Api.KeyKind} kind @param {Api.Key} key */
export function revoke(kind, { name: id, status, nodes }) {
  const isRevoked = status === "revoked";
  ask({
    title: isRevoked ? `Remove the nodes of the ${kind} ${id}` : `Revoke the ${kind} ${id}`,
    text: `${isRevoked ? "Their Links close" : "No more machines can join with it"}. This cannot be undone.`,
    fields: [
      !isRevoked && tickField(`Also remove the nodes that it enrolled (${nodes} now)`, "nodes"),
      reasonField(),
    ],
    verb: isRevoked ? "Remove" : "Revoke",
    danger: true,
    request: ({ nodes, reason }) =>
      change(`/${kind}s/{id}/revoke`, { id, nodes: isRevoked || !!nodes, reason }),
    done({ nodes: left, removedNodes = [] }) {
      const removed = removedNodes.length
        ? `, with ${count(removedNodes.length, "node")} removed`
        : "";
      const staying = left ? ` It still has ${count(left, "node")} in the mesh.` : "";
      toast("good", `The ${kind} ${id} is revoked${removed}.${staying}`);
    },
  });
}

/** @param {Api.KeyKind} kind @param {Api.Key} key */
export function resume(kind, { name: id }) {
  ask({
    title: `Resume the ${kind} ${id}`,
    text: "Machines can join with it again. Its quarantined nodes stay in quarantine, but their machines could rejoin under new names.",
    fields: reasonField(),
    verb: "Resume",
    request: ({ reason }) => change(`/${kind}s/{id}/resume`, { id, reason }),
    done: ({ status }) => toast("good", `The ${kind} ${id} is ${status}.`),
  });
}
