// Disabling many Links at once: in as few calls as the hub's limits allow.

import { Problem, change } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { reasonField } from "../lib/fields.js";
import { ask } from "../lib/forms.js";
import { toast } from "../lib/toasts.js";
import { count, explain } from "../lib/words.js";
import { DISABLING, MAX_PORTS, setOf, setText } from "./link-closing.js";

/** A browser has six connections to the hub, and the page needs some to stay up to date. */
const AT_ONCE = 2;
const MAX_SETS = 100;
const MOST_PREVIEWS = 5;
const NOT_TRIED = new Error("Not tried, since the hub had stopped taking calls");

/** @typedef {{links: Api.Link[], error: unknown}} Failure */

/** @param {Api.Link[]} links @param {(link: Api.Link) => void} closed Told of each as it closes. */
export function disableMany(links, closed) {
  const batches = batched(links);
  const progress = h("progress", { max: links.length, value: 0, "aria-label": "Links disabled" });
  const advance = (/** @type {Api.Link} */ link) => {
    progress.value += 1;
    closed(link);
  };
  ask({
    title: `Disable ${count(links.length, "Link")}`,
    text: DISABLING,
    fields: [reasonField(), progress],
    verb: "Disable",
    danger: true,
    request: ({ reason }) => ({
      preview: (signal) => preview(batches, signal),
      send: () => send(batches, reason, advance),
    }),
    done({ failures }) {
      if (!failures.length) return toast("good", `${count(links.length, "Link")} disabled.`);
      const failed = failures.flatMap((failure) => failure.links).length;
      const headline = `${count(links.length - failed, "Link")} disabled. ${count(failed, "Link")} may still be open:`;
      toast("bad", [headline, h("ul", {}, failures.map(failureLine))]);
    },
  });
}

/** By source, target and protocol. @param {Api.Link[]} links */
function alike(links) {
  return [
    ...Map.groupBy(links, (it) => `${it.sourceNodeId} ${it.targetNodeId} ${it.protocol}`).values(),
  ];
}

/** @param {Api.Link[]} links */
function batched(links) {
  const batches = [];
  let rest = links;
  while (rest.length) {
    const groups = alike(rest);
    const batch = groups.slice(0, MAX_SETS).flat().slice(0, MAX_PORTS);
    batches.push(batch);
    rest = groups.flat().slice(batch.length);
  }
  return batches;
}

/** @param {Api.Link[]} batch @param {string} [reason] */
function request(batch, reason) {
  return change("/links/disable", { select: { sets: alike(batch).map(setOf) }, reason });
}

/** One call at a time, so that the disable itself finds a free connection. @param {Api.Link[][]} batches @param {AbortSignal} signal */
async function preview(batches, signal) {
  const previews = [];
  for (const batch of batches.slice(0, MOST_PREVIEWS)) {
    previews.push(await request(batch).preview(signal));
  }
  const rest = batches.slice(MOST_PREVIEWS).flat().length;
  return {
    changed: previews.some((it) => it.changed),
    effects: previews.flatMap((it) => it.effects),
    note:
      rest > 0 &&
      `Besides what is listed here, it closes ${count(rest, "more Link")} and suspends any grants for them.`,
  };
}

/** @param {Api.Link[][]} batches @param {string} reason @param {(link: Api.Link) => void} closed */
async function send(batches, reason, closed) {
  const queue = batches.values();
  /** @type {Failure[]} */
  const failures = [];
  /** @type {string[]} */
  const warnings = [];
  let isCutOff = false;
  const work = async () => {
    for (const links of queue) {
      try {
        if (isCutOff) throw NOT_TRIED;
        warnings.push(...((await request(links, reason).send()).warnings ?? []));
        links.forEach(closed);
      } catch (error) {
        failures.push(...alike(links).map((set) => ({ links: set, error })));
        isCutOff ||= error instanceof Problem && [0, 401].includes(error.status);
      }
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  return { failures, warnings };
}

/** @param {Failure} failure */
function failureLine({ links, error }) {
  const first = (/** @type {Api.Link} */ link) => parseInt(String(link.port));
  const named = setText(setOf(links.toSorted((a, b) => first(a) - first(b))));
  return h("li", {}, h("strong", {}, named), ": ", explain(error));
}
