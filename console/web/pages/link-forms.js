// Opening Links, and giving them another end.

import { change, get, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { directField, lifetimeField, pathFields, reasonField } from "../lib/fields.js";
import { ask, attempt } from "../lib/forms.js";
import { action } from "../lib/parts.js";
import { carries, chosenService } from "../lib/services.js";
import { toast, warn } from "../lib/toasts.js";
import { count, endText, moment, pathText, secondsUntil } from "../lib/words.js";
import { parts, setOf, setText } from "./link-closing.js";
import { exactState, shortState } from "./link-state.js";

const HOUR = 3600;
const LONGEST = 365 * 24 * HOUR;
const FEW = 3;

export function newLinkButton() {
  return may("link") && action("New Link", () => attempt(create), "primary");
}

/** @param {Api.LinkSet} links @param {number} ttlSeconds @param {string} reason */
export async function open(links, ttlSeconds, reason) {
  const changes = await change("/links/open", { links, ttlSeconds, reason }).send();
  report(changes);
  warn(changes);
}

/** @param {Api.Link} link @param {string} end Its present one. */
export function extend(link, end) {
  const chosen = Math.min(LONGEST, Math.ceil(secondsUntil(end) / 60) * 60 + HOUR);
  ask({
    title: `Extend ${pathText(link)}`,
    text: `It now ${endText(end)}. If you choose a sooner end, every other operator's and job's permit ends now.`,
    fields: [lifetimeField("End this long from now", { chosen }), reasonField()],
    verb: "Extend",
    request: ({ seconds, reason }) =>
      change("/links/extend", { links: setOf([link]), ttlSeconds: Number(seconds), reason }),
    done(changes) {
      report(changes);
      if (Date.parse(changes.links[0]?.expiresAt ?? end) >= Date.parse(end)) return;
      toast("wait", `That shortened ${pathText(link)}. Its end was ${moment(end)}.`);
    },
  });
}

async function create() {
  ask({
    title: "New Link",
    text: "It opens one direction, with its replies. With a tag or `*`, it follows the nodes as they come and go.",
    fields: [
      await pathFields("Ports", "22, 80,443 or 30000-32767"),
      lifetimeField("For", { chosen: HOUR, endless: true }),
      directField(),
      reasonField(),
    ],
    verb: "Open",
    request({ seconds, reason, direct, ...values }) {
      const links = chosenSet(values);
      const ttlSeconds = seconds === "never" ? null : Number(seconds);
      const body = { links, ttlSeconds, direct: !!direct, reason };
      const { send, preview } = change("/links/open", body);
      return {
        send,
        async preview(signal) {
          const [foreseen, note] = await Promise.all([preview(signal), presentEnds(links)]);
          return { ...foreseen, note };
        },
      };
    },
    done(changes, values) {
      if (changes.links.length) return report(changes);
      toast("wait", `${setText(chosenSet(values))} is permitted, but has no node yet.`);
    },
  });
}

/** @param {Record<string, string>} values */
function chosenSet({ sourceNodeId, targetNodeId, ...service }) {
  return { sourceNodeId, targetNodeId, ...chosenService(service) };
}

/** @param {Api.LinkSet} set */
async function presentEnds({ ports, ...ends }) {
  const present = await get("/links", { ...ends, history: false, desiredState: "Active" });
  const asked = parts({ ...ends, ports });
  const own = present.filter((link) => asked.some((it) => carries(it, link) || carries(link, it)));
  return own.length > 0 && h("strong", {}, sentences(own, "is already"));
}

/** It is good news only if every Link is open and the hub has no warning. @param {Api.LinkChanges} changes */
function report({ links, changedIds, warnings }) {
  const isPlain = !warnings?.length && links.every((link) => shortState(link)[0] === "good");
  toast(isPlain ? "good" : "wait", [
    sentences(links, "is"),
    links.some((link) => link.path?.cause === "searching") &&
      " It goes through the hub until the nodes have found each other.",
    !changedIds.length && " Nothing changed.",
  ]);
}

/** The state and the end of each Link. Those that are alike share a sentence. @param {Api.Link[]} links @param {string} verb */
function sentences(links, verb) {
  const state = (/** @type {Api.Link} */ link) =>
    `${exactState(link)[1]}, and ${endText(link.expiresAt)}`;
  const pairs = new Set(links.map((link) => `${link.sourceNodeId} ${link.targetNodeId}`));
  const noun = pairs.size > 1 ? "more Link" : "more port";
  const alike = [...Map.groupBy(links, state)];
  const told = alike.slice(0, FEW).map(([words, [first, ...others]]) => {
    const more = others.length ? ` The same goes for ${count(others.length, noun)}.` : "";
    return `${pathText(first)} ${verb} ${words}.${more}`;
  });
  const rest = alike.slice(FEW).flatMap(([, some]) => some).length;
  return told.join(" ") + (rest ? ` The Links page has the ends of ${count(rest, noun)}.` : "");
}
