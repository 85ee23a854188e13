// Adding, renaming, quarantining, releasing and removing nodes.

import { change } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field, reasonField } from "../lib/fields.js";
import { ask, show } from "../lib/forms.js";
import { action } from "../lib/parts.js";
import { toast } from "../lib/toasts.js";
import { count, countdown } from "../lib/words.js";

export function addNodeButton() {
  const add = () =>
    ask({
      title: "Add a node",
      text: "This reserves an address, and gives a one-time code to join with.",
      fields: nameField("Name"),
      verb: "Add",
      request: ({ nodeId }) => change("/agents", { nodeId }),
      done: showCode,
    });
  return action("Add node", add, "primary");
}

/** @param {string} nodeId */
export async function invite(nodeId) {
  showCode(await change("/agents", { nodeId }).send());
}

/** @param {Api.NodeAdded} node */
function showCode({ nodeId: name, address, invitation }) {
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
export function rename({ nodeId: id }) {
  ask({
    title: `Rename ${id}`,
    text: "It keeps its address, its Links, its history and its live connections.",
    fields: [nameField("New name"), reasonField()],
    verb: "Rename",
    request: ({ nodeId, reason }) =>
      change("/agents/{id}/rename", { id, newNodeId: nodeId, reason }),
    done({ nodeId, changed }) {
      toast("good", changed ? `${id} is now ${nodeId}.` : `${id} has that name already.`);
      location.replace(`#/nodes/${nodeId}`);
    },
  });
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
    request({ except, reason }) {
      const exceptFrom = except.split(/[\s,]+/).filter(Boolean);
      return change("/agents/{id}/quarantine", { id: nodeId, exceptFrom, reason });
    },
    done({ links, logins = [] }) {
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
    request: ({ reason }) => change("/agents/{id}/release", { id: nodeId, reason }),
    done({ links, logins = [] }) {
      toast("good", `${nodeId} is released, with ${count(links, "Link")} brought back.`);
      if (logins.length) toast("wait", `Logins let in again: ${logins.join(", ")}.`);
    },
  });
}

/** @param {Api.Node} node */
export function remove({ nodeId }) {
  ask({
    title: `Remove ${nodeId}`,
    text: "Its keys are revoked and its Links disabled. This cannot be undone.",
    toType: nodeId,
    fields: reasonField(),
    verb: "Remove",
    danger: true,
    request: ({ reason }) => change("/agents/{id}/remove", { id: nodeId, reason }),
    done({ disabledLinks }) {
      toast("good", `${nodeId} is removed, with ${count(disabledLinks, "Link")} disabled.`);
      location.hash = "#/nodes";
    },
  });
}

/** @param {string} label */
function nameField(label) {
  return field(`${label} (letters, digits and hyphens)`, "nodeId", {
    required: true,
    maxlength: 56,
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
