// Quarantining and releasing a node, or all the nodes of a tag.

import { change } from "../lib/api.js";
import { field, listed, reasonField, tickField } from "../lib/fields.js";
import { ask } from "../lib/forms.js";
import { isName } from "../lib/selectors.js";
import { toast } from "../lib/toasts.js";
import { count, keyText } from "../lib/words.js";

/** @param {string} id A name or a tag. @param {Api.Node[]} nodes Those that it names. */
export function quarantine(id, nodes) {
  const keys = [
    ...new Set(nodes.flatMap(({ enrolledBy }) => (enrolledBy ? keyText(enrolledBy) : []))),
  ];
  const text = isName(id)
    ? "Until you release it, its Links are suspended and their connections stop. Logins that were enrolled or last used on it are suspended too, even yours."
    : "This takes no notice of the search, and binds to the nodes that have the tag now. Until you release them, their Links are suspended and their connections stop. Logins that were enrolled or last used on them are suspended too, even yours.";
  ask({
    title: `Quarantine ${id}`,
    text,
    fields: [
      field("Still reachable from (optional, with commas between)", "except"),
      keys.length > 0 &&
        tickField(
          `Keep ${keys.join(" and ")} in use, though a machine could rejoin under a new name`,
          "keepKey",
        ),
      reasonField(),
    ],
    verb: "Quarantine",
    danger: true,
    request: ({ except, keepKey, reason }) =>
      change("/agents/{id}/quarantine", {
        id,
        exceptFrom: listed(except),
        keepKey: !!keepKey,
        reason,
      }),
    done({ nodes = [], links, logins = [], keys = [] }) {
      toast("good", `${subject(id, nodes)} in quarantine, with ${count(links, "Link")} suspended.`);
      if (logins.length) toast("wait", `Logins suspended with it: ${logins.join(", ")}.`);
      if (!keys.length) return;
      const named = keys.map(keyText).join(", ");
      toast("wait", `Suspended with it: ${named}. The Keys page can resume that.`);
    },
  });
}

/** @param {string} id A name or a tag. */
export function release(id) {
  ask({
    title: `Release ${id}`,
    text: "Its Links that have not expired open again, its logins are let in, and a key that was suspended with it works again.",
    fields: reasonField(),
    verb: "Release",
    request: ({ reason }) => change("/agents/{id}/release", { id, reason }),
    done({ nodes = [], links, logins = [], keys = [] }) {
      toast("good", `${subject(id, nodes)} released, with ${count(links, "Link")} brought back.`);
      if (logins.length) toast("wait", `Logins let in again: ${logins.join(", ")}.`);
      if (keys.length) toast("wait", `In use again: ${keys.map(keyText).join(", ")}.`);
    },
  });
}

/** @param {string} id @param {string[]} nodes */
function subject(id, nodes) {
  if (isName(id)) return `${id} is`;
  return `${count(nodes.length, "node")} of ${id} ${nodes.length === 1 ? "is" : "are"}`;
}
