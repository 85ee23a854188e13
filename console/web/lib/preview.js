// The part of a dialog that lists what its change will touch. Nothing waits for it.

import { h, patch } from "./dom.js";
import { aside } from "./parts.js";
import { explain, hubProse } from "./words.js";

/** @typedef {Api.Preview & {note?: import("./dom.js").Child}} Foreseen */

const FEW = 5;

/** @type {Record<Api.Effect["kind"], string>} */
const KINDS = {
  closes: "Links that close",
  opens: "Links that open",
  ends: "Links that get another end",
  permit: "permits",
  grant: "grants",
  block: "blocks",
  request: "requests",
  login: "logins",
  node: "nodes",
  order: "change orders",
  file: "effects on the policy file",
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
  const items = Object.entries(KINDS).flatMap(([kind, plural]) => {
    const own = effects.filter((effect) => effect.kind === kind);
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
    effects.length ? [h("strong", {}, "This will:"), h("ul", {}, items)] : h("p", {}, none),
  ];
}
