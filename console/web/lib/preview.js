// The part of a dialog that lists what its change will touch. Nothing waits for it.

import { h, patch } from "./dom.js";
import { aside } from "./parts.js";
import { explain, hubProse } from "./words.js";

/** @typedef {Api.Preview & {note?: import("./dom.js").Child}} Foreseen */

const FEW = 5;

/** One of each kind, and several. @type {Record<Api.EffectKind, [string, string]>} */
const KINDS = {
  node: ["node", "nodes"],
  order: ["change order", "change orders"],
  closes: ["Link that closes", "Links that close"],
  opens: ["Link that opens", "Links that open"],
  ends: ["Link with a new end", "Links with a new end"],
  grant: ["grant", "grants"],
  login: ["login", "logins"],
  key: ["key or trust", "keys and trusts"],
  request: ["request", "requests"],
  file: ["effect on the policy file", "effects on the policy file"],
  permit: ["permit", "permits"],
  block: ["block", "blocks"],
  hub: ["change to the hub", "changes to the hub"],
};

export class PreviewBox {
  /** Its height is fixed, so that the buttons below it stay where they are. */
  element = h("section", {
    class: "preview",
    tabindex: 0,
    "aria-label": "What this will do",
    "aria-live": "polite",
  });
  asking = new AbortController();

  /** @param {((signal: AbortSignal) => Promise<Foreseen>) | null} ask `null` while the form is incomplete. */
  async show(ask) {
    this.stop();
    const { signal } = (this.asking = new AbortController());
    if (!ask) return patch(this.element, aside("Fill in the form to see what this will do."));
    patch(this.element, aside("Asking the hub what this will do. You need not wait."));
    const content = await ask(signal).then(effectList, (error) =>
      h("p", {}, "There is no preview. ", explain(error)),
    );
    if (!signal.aborted) patch(this.element, content);
  }

  stop() {
    this.asking.abort();
  }
}

/** @param {Foreseen} preview */
function effectList({ changed, effects, note }) {
  const kinds = Object.entries(KINDS)
    .map(([kind, names]) => ({ names, own: effects.filter((effect) => effect.kind === kind) }))
    .filter(({ own }) => own.length);
  const totals = kinds.map(
    ({ names, own }) => `${own.length.toLocaleString("en")} ${names[own.length > 1 ? 1 : 0]}`,
  );
  const items = kinds.map(({ names: [, plural], own }) => {
    const shown = own.length > FEW + 1 ? own.slice(0, FEW) : own;
    const rest = own.length - shown.length;
    return [
      shown.map(({ text }) => h("li", {}, hubProse(text))),
      rest > 0 && h("li", { class: "rest" }, `and ${rest.toLocaleString("en")} more ${plural}`),
    ];
  });
  const none = changed ? "No Link opens or closes at once." : "This will change nothing.";
  return [
    note && h("p", {}, note),
    effects.length
      ? [h("strong", {}, `It touches ${totals.join(", ")}.`), h("ul", {}, items)]
      : h("p", {}, none),
  ];
}
