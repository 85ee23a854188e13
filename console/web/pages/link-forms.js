// Opening Links, and giving them another end.

import { change, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { chosenEnds, field, lifetimeField, pathFields, reasonField } from "../lib/fields.js";
import { ask, attempt } from "../lib/forms.js";
import { action } from "../lib/parts.js";
import { toast, warn } from "../lib/toasts.js";
import { count, endText, moment, pathText, secondsUntil } from "../lib/words.js";
import { MAX_PORTS, setOf } from "./link-closing.js";
import { shortState } from "./link-state.js";

const HOUR = 3600;
const LONGEST = 365 * 24 * HOUR;
const FEW = 3;

export function newLinkButton() {
  return action("New Link", () => attempt(create), "primary");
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
      if (Date.parse(changes.links[0].expiresAt ?? end) >= Date.parse(end)) return;
      toast("wait", `That shortened ${pathText(link)}. Its end was ${moment(end)}.`);
    },
  });
}

async function create() {
  const ports = field("Ports", "ports", {
    required: true,
    placeholder: "22, 80,443, 8000-8009 or 53/udp",
  });
  ask({
    title: "New Link",
    text: "It opens one direction, with its replies.",
    fields: [
      await pathFields(ports),
      lifetimeField("For", { chosen: HOUR, endless: true }),
      reasonField(),
    ],
    verb: "Open",
    request({ ports, seconds, reason, ...ends }) {
      const links = { ...chosenEnds(ends), ...parseService(ports) };
      const ttlSeconds = seconds === "never" ? null : Number(seconds);
      const { send, preview } = change("/links/open", { links, ttlSeconds, reason });
      return {
        send,
        async preview(signal) {
          const [foreseen, note] = await Promise.all([preview(signal), presentEnds(links)]);
          return { ...foreseen, note };
        },
      };
    },
    done: report,
  });
}

/** @param {Api.LinkSet} set */
async function presentEnds({ ports, ...ends }) {
  const present = await get("/links", { ...ends, history: false, desiredState: "Active" });
  const own = present.filter((link) => ports.includes(link.port));
  return own.length > 0 && h("strong", {}, sentences(own, "is already"));
}

/** It is good news only if every Link is open and the hub has no warning. @param {Api.LinkChanges} changes */
function report({ links, changedIds, warnings }) {
  const isPlain = !warnings?.length && links.every((link) => shortState(link)[0] === "good");
  toast(isPlain ? "good" : "wait", [
    sentences(links, "is"),
    !changedIds.length && " Nothing changed.",
  ]);
}

/** The state and the end of each Link. Those that are alike share a sentence. @param {Api.Link[]} links @param {string} verb */
function sentences(links, verb) {
  const state = (/** @type {Api.Link} */ link) =>
    `${shortState(link)[1]}, and ${endText(link.expiresAt)}`;
  const alike = [...Map.groupBy(links, state)];
  const told = alike.slice(0, FEW).map(([words, [first, ...others]]) => {
    const more = others.length ? ` The same goes for ${count(others.length, "more port")}.` : "";
    return `${pathText(first)} ${verb} ${words}.${more}`;
  });
  const rest = alike.slice(FEW).flatMap(([, some]) => some).length;
  return (
    told.join(" ") + (rest ? ` The Links page has the ends of ${count(rest, "more port")}.` : "")
  );
}

/** A protocol that is written with the ports, as in `53/udp`, counts over the one chosen. @param {string} text */
function parseService(text) {
  const [, before, ports = "", after] =
    text
      .trim()
      .toLowerCase()
      .match(/^(?:(tcp|udp)\/)?(.*?)(?:\/(tcp|udp))?$/) ?? [];
  if (after && (before || ports.includes(",")))
    throw new Error("Put the protocol first, as in udp/53,123");
  const protocol = /** @type {Api.Protocol | undefined} */ (before ?? after);
  return { ports: parsePorts(ports.replace(/\bssh\b/, "22")), ...(protocol && { protocol }) };
}

/** @param {string} text */
function parsePorts(text) {
  /** @type {Set<number>} */
  const ports = new Set();
  for (const part of text.split(",")) {
    const [, low, high = low] = part.match(/^\s*(\d+)\s*(?:-\s*(\d+)\s*)?$/) ?? [];
    if (!(1 <= Number(low) && Number(low) <= Number(high) && Number(high) <= 65535)) {
      throw new Error("Write ports from 1 to 65535 as 22, or 80,443, or 8000-8009");
    }
    for (let port = Number(low); port <= Number(high); port++) {
      if (ports.add(port).size > MAX_PORTS)
        throw new Error(`Give at most ${MAX_PORTS} ports at a time`);
    }
  }
  return [...ports];
}
