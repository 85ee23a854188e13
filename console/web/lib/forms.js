// Dialogs that change something.

import { isSignedOut } from "./api.js";
import { h, patch } from "./dom.js";
import { refresh } from "./live.js";
import { PreviewBox } from "./preview.js";
import { holdRows } from "./table.js";
import { toast, warn } from "./toasts.js";
import { explain, prose } from "./words.js";

/** @import { Child } from "./dom.js" */
/** @typedef {Record<string, string>} Values */

const NOT_MADE = "The change was not made.";
const TYPING_MS = 300;

/**
 * Previews a change, makes it when the user confirms, and passes on the hub's warnings.
 * @template {object} T
 * @param {object} form
 * @param {string} form.title
 * @param {string} [form.text]
 * @param {Child} form.fields
 * @param {string} form.verb
 * @param {boolean} [form.danger]
 * @param {string} [form.toType] A word that the user must type, to show that they mean it.
 * @param {(values: Values) => import("./api.js").Change<T>} form.request
 * @param {(answer: T, values: Values) => void} form.done
 */
export function ask({ title, text, fields, verb, danger, toType, request, done }) {
  if (document.querySelector("dialog[open]")) return;
  const [fault, preview] = [h("p", { class: "fault", role: "alert" }), new PreviewBox()];
  let [isBusy, timer] = [false, 0];
  const values = () =>
    Object.fromEntries([...new FormData(form)].map(([name, it]) => [name, String(it).trim()]));
  const foresee = () =>
    preview.show(form.checkValidity() ? async (signal) => request(values()).preview(signal) : null);
  const oninput = (/** @type {{target: HTMLInputElement}} */ { target }) => {
    if (["reason", "confirmation"].includes(target.name)) return;
    clearTimeout(timer);
    timer = setTimeout(foresee, TYPING_MS);
  };
  const onsubmit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    if (isBusy) return;
    form.ariaBusy = String((isBusy = true));
    clearTimeout(timer);
    preview.stop();
    try {
      const given = values();
      if (toType && given.confirmation.toLowerCase() !== toType) {
        throw new Error(`Type ${toType} to confirm`);
      }
      // The change may reach the page as an event before its answer does.
      holdRows();
      const answer = await request(given).send();
      done(answer, given);
      warn(answer);
      dialog.close();
    } catch (error) {
      if (isSignedOut(error)) dialog.close();
      if (!dialog.open) toast("bad", [`${title}: `, failure(error)]);
      else {
        patch(fault, explain(error));
        void foresee();
      }
    }
    form.ariaBusy = String((isBusy = false));
    holdRows();
    void refresh();
  };
  const confirmation = h("input", { name: "confirmation", autocomplete: "off" });
  const form = h(
    "form",
    { onsubmit, oninput },
    text && h("p", {}, prose(text)),
    toType && h("label", {}, `Type ${toType} to confirm`, confirmation),
    fields,
    preview.element,
    fault,
    h(
      "footer",
      {},
      h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
      h("button", { class: danger ? "primary danger" : "primary" }, verb),
    ),
  );
  const dialog = show(title, form);
  dialog.addEventListener("close", () => {
    clearTimeout(timer);
    preview.stop();
  });
  void foresee();
}

/** In place of any dialog that is open. @param {string} title @param {Child[]} content */
export function show(title, ...content) {
  closeDialogs();
  const dialog = h("dialog", { "aria-label": title }, h("h2", {}, title), ...content);
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function closeDialogs() {
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
}

/** For a click that needs no dialog. @param {() => Promise<unknown>} work */
export async function attempt(work) {
  holdRows();
  await work().catch((error) => toast("bad", failure(error)));
  holdRows();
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
