// Adding, renaming and removing nodes and resources.

import { change, get, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { choice, field, listed, reasonField } from "../lib/fields.js";
import { ask, attempt, show } from "../lib/forms.js";
import { action, copyable } from "../lib/parts.js";
import { toast } from "../lib/toasts.js";
import { count, countdown } from "../lib/words.js";

const SERVING =
  "A node beside it passes its traffic on, if that node's `Agent__Resources` allows the address.";

export function addNodeButton() {
  const add = () =>
    ask({
      title: "Add a node",
      text: "This reserves an address, and gives a one-time code to join with.",
      fields: [nameField("Name"), tagsField()],
      verb: "Add",
      request: ({ nodeId, tags }) => change("/agents", { nodeId, tags: listed(tags) }),
      done: showCode,
    });
  return may("enrol") && action("Add node", add, "primary");
}

export function addResourceButton() {
  const add = async () =>
    ask({
      title: "Add a resource",
      text: `A resource runs nothing of ours, as a managed database does. ${SERVING}`,
      fields: [nameField("Name"), await resourceFields(), tagsField()],
      verb: "Add",
      request: ({ nodeId, host, via, tags }) =>
        change("/agents", { nodeId, resource: { host, via }, tags: listed(tags) }),
      done: ({ nodeId, address }, { via }) =>
        toast("good", `${nodeId} has the address ${address}, and ${via} serves it.`),
    });
  return may("enrol") && action("Add resource", () => attempt(add));
}

/** @param {string} nodeId @param {Api.Resource} resource */
export async function move(nodeId, resource) {
  ask({
    title: `Move ${nodeId}`,
    text: `It keeps its name, its address and its Links. ${SERVING}`,
    fields: await resourceFields(resource),
    verb: "Move",
    request: ({ host, via }) => change("/agents", { nodeId, resource: { host, via } }),
    done: (_, { host, via }) => toast("good", `${nodeId} is ${host}, and ${via} serves it.`),
  });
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

/** @param {Api.Node} node @param {string[]} served Its resources. */
export function remove({ nodeId, resource }, served) {
  const what = resource
    ? "Its Links are disabled."
    : "Its keys are revoked and its Links disabled.";
  const also = served.length ? ` The resources that it serves go too: ${served.join(", ")}.` : "";
  ask({
    title: `Remove ${nodeId}`,
    text: `${what}${also} This cannot be undone.`,
    toType: nodeId,
    fields: reasonField(),
    verb: "Remove",
    danger: true,
    request: ({ reason }) => change("/agents/{id}/remove", { id: nodeId, reason }),
    done({ disabledLinks, resources = [] }) {
      toast("good", `${nodeId} is removed, with ${count(disabledLinks, "Link")} disabled.`);
      if (resources.length) toast("wait", `Resources removed with it: ${resources.join(", ")}.`);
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

function tagsField() {
  return field("Tags (optional, with commas between)", "tags");
}

/** @param {Api.Resource} [present] */
async function resourceFields(present) {
  const agents = (await get("/agents")).filter((node) => node.agentVersion && !node.resource);
  const names = [["", "Choose a node"], ...agents.map((node) => [node.nodeId])];
  return h(
    "div",
    { class: "two" },
    field("Host or IPv4 address", "host", { required: true, value: present?.host }),
    choice("Via", "via", names, present?.via),
  );
}
