// Giving a node tags, and taking them away.

import { change } from "../lib/api.js";
import { choice, field, listed, reasonField } from "../lib/fields.js";
import { ask } from "../lib/forms.js";
import { toast } from "../lib/toasts.js";
import { count } from "../lib/words.js";

/** @param {Api.Node} node */
export function addTags({ nodeId: id }) {
  ask({
    title: `Add tags to ${id}`,
    text: "It gets the Links and the grants of those tags at once.",
    fields: [field("Tags (with commas between)", "tags", { required: true }), reasonField()],
    verb: "Add",
    request: ({ tags, reason }) => change("/agents/{id}/tag", { id, tags: listed(tags), reason }),
    done: (answer, { tags }) => report(answer, `${id} has ${listed(tags).join(", ")}`),
  });
}

/** @param {Api.Node} node */
export function removeTag({ nodeId: id, tags = [] }) {
  ask({
    title: `Remove a tag from ${id}`,
    text: "The Links that it has by that tag alone close, and their live connections stop.",
    fields: [
      choice(
        "Tag",
        "tag",
        tags.map((tag) => [tag]),
      ),
      reasonField(),
    ],
    verb: "Remove",
    danger: true,
    request: ({ tag, reason }) => change("/agents/{id}/untag", { id, tags: [tag], reason }),
    done: (answer, { tag }) => report(answer, `${id} no longer has ${tag}`),
  });
}

/** @param {Api.NodeChanged} answer @param {string} outcome */
function report({ changed, links }, outcome) {
  const effect = changed ? `${count(links, "Link")} opened or closed` : "Nothing changed";
  toast("good", `${outcome}. ${effect}.`);
}
