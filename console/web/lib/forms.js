// Dialogs that change something, and the notices of how it went.

import { get, isSignedOut } from "./api.js";
import { byId, h, patch } from "./dom.js";
import { refresh } from "./live.js";
import { duration, explain, prose } from "./words.js";

/** @import { Attributes, Child } from "./dom.js" */

const NOT_MADE = "The change was not made.";
const LIFETIMES = [300, 1800, 3600, 8 * 3600, 86400, 7 * 86400, 30 * 86400];

/**
 * @param {object} form
 * @param {string} form.title
 * @param {string} [form.text]
 * @param {Child} form.fields
 * @param {string} form.verb
 * @param {boolean} [form.danger]
 * @param {(values: Record<string, string>) => Promise<unknown>} form.submit
 */
export function ask({ title, text, fields, verb, danger, submit }) {
  const fault = h("p", { class: "fault", role: "alert" });
  let isBusy = false;
  const onsubmit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    if (isBusy) return;
    form.ariaBusy = String((isBusy = true));
    try {
      const entries = [...new FormData(form)].map(([name, value]) => [name, String(value).trim()]);
      await submit(Object.fromEntries(entries));
      dialog.close();
    } catch (error) {
      if (isSignedOut(error)) dialog.close();
      if (dialog.open) patch(fault, explain(error));
      else toast("bad", [`${title}: `, failure(error)]);
    }
    form.ariaBusy = String((isBusy = false));
    void refresh();
  };
  const form = h(
    "form",
    { onsubmit },
    text && h("p", {}, prose(text)),
    fields,
    fault,
    h(
      "footer",
      {},
      h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
      h("button", { class: danger ? "primary danger" : "primary" }, verb),
    ),
  );
  const dialog = show(title, form);
}

/** @param {string} title @param {Child[]} content */
export function show(title, ...content) {
  const dialog = h("dialog", { "aria-label": title }, h("h2", {}, title), ...content);
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** For a click that needs no dialog. @param {() => Promise<unknown>} work */
export async function attempt(work) {
  await work().catch((error) => toast("bad", failure(error)));
  await refresh();
}

/** For the end of a session. A form that is being sent reports its own outcome. */
export function reportUnsent() {
  for (const form of document.querySelectorAll("dialog[open] form:not([aria-busy=true])")) {
    const fault = form.querySelector(".fault")?.textContent;
    toast("bad", `${form.parentElement?.ariaLabel}: ${fault || NOT_MADE}`);
  }
}

/** @param {unknown} error */
function failure(error) {
  return [isSignedOut(error) && `${NOT_MADE} `, explain(error)];
}

/** Only good news goes away by itself. @param {"good" | "wait" | "bad"} tone @param {Child} content */
export function toast(tone, content) {
  const close = h("button", { "aria-label": "Dismiss" }, "×");
  const notice = h("div", { class: `toast ${tone}` }, h("span", {}, content), close);
  close.onclick = () => notice.remove();
  const all = byId("toasts");
  if (all.children.length >= 4) all.querySelector(".good")?.remove();
  all.append(notice);
  all.scrollTop = all.scrollHeight;
  if (tone === "good") setTimeout(() => notice.remove(), 6000);
}

/** @param {string} label @param {string} name @param {Attributes} [attributes] */
export function field(label, name, attributes) {
  const plain = { autocomplete: "off", autocapitalize: "none", spellcheck: "false" };
  return h("label", {}, label, h("input", { name, ...plain, ...attributes }));
}

export function reasonField() {
  return field("Reason (optional)", "reason", { maxlength: 500 });
}

/** @param {string} label @param {string} name @param {string[][]} options Values and their texts. */
export function choice(label, name, options, chosen = "") {
  const option = (/** @type {string[]} */ [value, text = value]) =>
    h("option", { value, selected: value === chosen }, text);
  return h("label", {}, label, h("select", { name, required: true }, options.map(option)));
}

/**
 * A choice of `seconds`, which are "never" for no end.
 * @param {string} label @param {{chosen: number, most?: number, endless?: boolean}} terms
 */
export function lifetimeField(label, { chosen, most = Infinity, endless }) {
  const all = [...new Set([...LIFETIMES, chosen])].filter((n) => n <= most).sort((a, b) => a - b);
  const options = all.map((seconds) => [String(seconds), duration(seconds, 4)]);
  return choice(
    label,
    "seconds",
    endless ? [...options, ["never", "No end"]] : options,
    String(chosen),
  );
}

/** The source, the target, the protocol and `port`. @param {Child} port */
export async function pathFields(port) {
  /** @type {Api.Node[]} */
  const nodes = await get("/agents");
  const names = [["", "Choose a node"], ...nodes.map((node) => [node.nodeId])];
  return h(
    "div",
    { class: "two" },
    choice("From", "sourceNodeId", names),
    choice("To", "targetNodeId", [...names, ["hub"]]),
    port,
    choice("Protocol", "protocol", [
      ["tcp", "TCP"],
      ["udp", "UDP"],
    ]),
  );
}
