// Keys and trusts, each of which enrols many machines.

import { param } from "../lib/address.js";
import { all, may, queryString } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { menu, searchBox } from "../lib/filters.js";
import { ownPage } from "../lib/paging.js";
import { action, aside, badge, empty, noMatch, nodeLink, said, tagList } from "../lib/parts.js";
import { found } from "../lib/search.js";
import { table } from "../lib/table.js";
import { actorName, ago, count, countdown, duration, keyText, secondsUntil } from "../lib/words.js";
import { explainAdding, resume, revoke } from "./key-forms.js";

/** @type {Record<Api.KeyStatus, import("../lib/parts.js").Tone>} */
const TONES = {
  active: "good",
  suspended: "wait",
  spent: "quiet",
  expired: "quiet",
  revoked: "quiet",
};

const KINDS = {
  key: {
    title: "Reusable keys",
    purpose:
      "A key lets many machines join, such as an autoscaling group. `smm key add` makes one.",
  },
  trust: {
    title: "Trusts",
    purpose:
      "A trust lets CI jobs join with their OIDC token, and no stored secret. `smm trust add` makes one.",
  },
};

/** @returns {import("../lib/parts.js").View} */
export function keys() {
  const statuses = Object.keys(TONES).map((status) => [status]);
  return {
    actions: [
      may("enrol") && action("Add trust", () => explainAdding("trust")),
      may("enrol") && action("Add key", () => explainAdding("key"), "primary"),
    ],
    controls: [searchBox("Search by name, tag or reason"), menu("Status", "status", statuses)],
    async load() {
      const [keys, trusts] = await Promise.all([all("/keys", {}), all("/trusts", {})]);
      return [await section("key", keys), await section("trust", trusts)];
    },
  };
}

/** @param {Api.KeyKind} kind @param {Api.Key[]} keys */
async function section(kind, keys) {
  const ofStatus = keys.filter(({ status }) => status === (param("status") ?? status));
  const matching = await found(ofStatus, ({ name, tags, reason, createdBy, trust }) => ({
    source: name,
    words: [...tags, reason, createdBy, trust?.issuer, ...(trust ? claims(trust) : [])],
  }));
  const { rows, buttons } = ownPage(matching, `${kind}-page`);
  const { title, purpose } = KINDS[kind];
  return h(
    "section",
    { class: "body", "data-key": kind },
    h("h2", {}, title),
    rows.length > 0 && [keyTable(kind, rows), buttons],
    !rows.length && (keys.length ? noMatch(kind) : empty(`No ${kind}s`, purpose)),
  );
}

/** @param {Api.KeyKind} kind @param {Api.Key[]} rows */
function keyTable(kind, rows) {
  return table(KINDS[kind].title, rows, (key) => key.name, {
    Name: (key) => [key.name, key.ephemeral && aside("its nodes are ephemeral")],
    Status: ({ status, suspendedWith }) => [
      badge(TONES[status], status),
      status === "suspended" &&
        aside(
          "with ",
          suspendedWith.map((node, at) => [at > 0 && ", ", nodeLink(node)]),
        ),
    ],
    Tags: (key) => tagList(key.tags),
    Uses: ({ uses, maxUses }) =>
      [uses, maxUses].flatMap((n) => n?.toLocaleString("en") ?? []).join(" of "),
    ...(kind === "key" ? { Ends: ending } : { Token: token }),
    Nodes: ({ name, nodes }) =>
      nodes
        ? h(
            "a",
            { href: `#/nodes${queryString({ by: keyText({ kind, name }) })}` },
            count(nodes, "node"),
          )
        : aside("none"),
    Reason: (key) => [said(key.reason), aside(`added by ${actorName(key.createdBy)}`)],
    Actions: (key) => [
      key.status === "suspended" && may("enrol") && action("Resume", () => resume(kind, key)),
      key.status !== "revoked"
        ? may("enrol", "cut") && action("Revoke", () => revoke(kind, key), "danger")
        : key.nodes > 0 &&
          may("enrol", "cut") &&
          action("Remove its nodes", () => revoke(kind, key), "danger"),
    ],
  });
}

/** @param {Api.Key} key */
function ending({ status, expiresAt }) {
  if (status === "revoked") return null;
  if (!expiresAt) return aside("no end");
  return (secondsUntil(expiresAt) > 0 ? countdown : ago)(expiresAt);
}

/** @param {Api.Key} key */
function token({ trust }) {
  return (
    trust && [
      said(trust.issuer),
      [`aud = ${trust.audience}`, ...claims(trust)].map((claim) => aside(said(claim))),
      aside(`${trust.algorithm}; a job stays for up to ${duration(trust.maxSeconds ?? 0)}`),
    ]
  );
}

/** @param {Api.Trust} trust */
function claims({ claims }) {
  return Object.entries(claims).map(([name, values]) => `${name} = ${values.join(" or ")}`);
}
