// Opening, extending and disabling Links.

import { change } from "../lib/api.js";
import {
  ask,
  attempt,
  field,
  lifetimeField,
  pathFields,
  reasonField,
  toast,
} from "../lib/forms.js";
import { action } from "../lib/parts.js";
import { pathText, prose, tally } from "../lib/words.js";
import { shortState } from "./link-state.js";

const MAX_PORTS = 1024;

export function newLinkButton() {
  return action("New Link", () => attempt(create), "primary");
}

/**
 * @param {{sourceNodeId: string, targetNodeId: string, protocol: string, ports: number[]}} links
 * @param {number | undefined} ttlSeconds @param {string} reason
 */
export async function open(links, ttlSeconds, reason) {
  /** @type {Api.LinkChanges} */
  const changes = await change("/links/open", { links, ttlSeconds, reason });
  const [first, ...others] = changes.links;
  const outcome = others.length
    ? `${first.sourceNodeId} → ${first.targetNodeId}: ${tally(changes.links.map((link) => shortState(link)[1]))}.`
    : `${pathText(first)} is ${shortState(first)[1]}.`;
  toast("good", changes.changedIds.length ? outcome : `${outcome} Nothing changed.`);
  warn(changes);
}

/** @param {Api.Link} link */
export function extend(link) {
  const { sourceNodeId, targetNodeId, protocol, port } = link;
  ask({
    title: `Extend ${pathText(link)}`,
    text: "Your permit gets this end. If that is sooner than the Link's, every other operator's and job's permit ends now.",
    fields: [lifetimeField("End this long from now", { chosen: 3600 }), reasonField()],
    verb: "Extend",
    submit: async ({ seconds, reason }) => {
      const links = { sourceNodeId, targetNodeId, protocol, ports: [port] };
      warn(await change("/links/extend", { links, ttlSeconds: Number(seconds), reason }));
      toast("good", `${pathText(link)} has a new end.`);
    },
  });
}

/** @param {Api.Link} link */
export function disable(link) {
  ask({
    title: `Disable ${pathText(link)}`,
    text: "Its live connections stop too. Its grants are suspended, and the policy file cannot open it until you lift the block.",
    fields: reasonField(),
    verb: "Disable",
    danger: true,
    submit: async ({ reason }) => {
      warn(await change("/links/disable", { select: { id: link.id }, reason }));
      toast("good", `${pathText(link)} is disabled.`);
    },
  });
}

async function create() {
  const ports = field("Ports", "ports", {
    required: true,
    placeholder: "22, or 80,443, or 8000-8009",
  });
  ask({
    title: "New Link",
    text: "It opens one direction, with its replies.",
    fields: [
      await pathFields(ports),
      lifetimeField("For", { chosen: 3600, endless: true }),
      reasonField(),
    ],
    verb: "Open",
    submit: async ({ sourceNodeId, targetNodeId, protocol, ports, seconds, reason }) => {
      const links = { sourceNodeId, targetNodeId, protocol, ports: parsePorts(ports) };
      await open(links, seconds === "never" ? undefined : Number(seconds), reason);
    },
  });
}

/** @param {{warnings: string[]}} changes */
export function warn(changes) {
  changes.warnings.forEach((warning) => toast("wait", prose(warning)));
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
