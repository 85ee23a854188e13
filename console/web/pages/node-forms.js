// Adding, quarantining, releasing and removing nodes.

import { change } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ask, field, reasonField, show, toast } from "../lib/forms.js";
import { action } from "../lib/parts.js";
import { count, countdown } from "../lib/words.js";

export function addNodeButton() {
  const add = () =>
    ask({
      title: "Add a node",
      text: "This reserves an address, and gives a one-time code to join with.",
      fields: field("Name (letters, digits and hyphens)", "nodeId", {
        required: true,
        maxlength: 56,
      }),
      verb: "Add",
      submit: ({ nodeId }) => invite(nodeId),
    });
  return action("Add node", add, "primary");
}

/** @param {string} nodeId */
export async function invite(nodeId) {
  /** @type {Api.NodeAdded} */
  const { nodeId: name, address, invitation } = await change("/agents", { nodeId });
  if (!invitation) {
    throw new Error(
      `${name} has already joined. For a rebuilt server, run \`smm node replace ${name}\``,
    );
  }
  const dialog = show(
    `Join ${name}`,
    h("p", {}, `Its address is ${address}. On ${name}, with smm-agent installed, run:`),
    copyable("sudo smm-agent join", "Copy command"),
    h(
      "p",
      {},
      "Then paste this code. It works once, and has ",
      countdown(invitation.expiresAt),
      ".",
    ),
    copyable(invitation.code, "Copy code"),
    h("footer", {}, h("button", { class: "primary", onclick: () => dialog.close() }, "Done")),
  );
}

/** @param {Api.Node} node */
export function quarantine({ nodeId }) {
  ask({
    title: `Quarantine ${nodeId}`,
    text: "Until you release it, its Links are suspended and their connections stop. Logins that were enrolled or last used on it are suspended too, even yours.",
    fields: [
      field("Still reachable from (optional, with commas between)", "except"),
      reasonField(),
    ],
    verb: "Quarantine",
    danger: true,
    submit: async ({ except, reason }) => {
      const exceptFrom = except.split(/[\s,]+/).filter(Boolean);
      const { links, logins } = await change(`/agents/${nodeId}/quarantine`, {
        exceptFrom,
        reason,
      });
      toast("good", `${nodeId} is in quarantine, with ${count(links, "Link")} suspended.`);
      if (logins.length) toast("wait", `Logins suspended with it: ${logins.join(", ")}.`);
    },
  });
}

/** @param {Api.Node} node */
export function release({ nodeId }) {
  ask({
    title: `Release ${nodeId}`,
    text: "Its Links that have not expired open again, and its logins are let in.",
    fields: reasonField(),
    verb: "Release",
    submit: async ({ reason }) => {
      const { links } = await change(`/agents/${nodeId}/release`, { reason });
      toast("good", `${nodeId} is released, with ${count(links, "Link")} brought back.`);
    },
  });
}

/** @param {Api.Node} node */
export function remove({ nodeId }) {
  ask({
    title: `Remove ${nodeId}`,
    text: "Its keys are revoked and its Links disabled. This cannot be undone.",
    fields: [field("Type its name to confirm", "name", { required: true }), reasonField()],
    verb: "Remove",
    danger: true,
    submit: async ({ name, reason }) => {
      if (name.toLowerCase() !== nodeId) throw new Error(`Type ${nodeId} to remove it`);
      const { disabledLinks } = await change(`/agents/${nodeId}/remove`, { reason });
      toast("good", `${nodeId} is removed, with ${count(disabledLinks, "Link")} disabled.`);
      location.hash = "#/nodes";
    },
  });
}

/** @param {string} text @param {string} label */
function copyable(text, label) {
  const button = h("button", {}, label);
  button.onclick = () =>
    navigator.clipboard.writeText(text).then(
      () => (button.textContent = "Copied"),
      () => (button.textContent = "Select it to copy"),
    );
  return h("div", { class: "copyable" }, h("pre", { tabindex: 0 }, text), button);
}
