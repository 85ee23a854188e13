// Signs in, and shows the page that the address names.

import {
  get,
  hasSession,
  identify,
  isReplaced,
  isSignedOut,
  session,
  signIn,
  signOut,
} from "./lib/api.js";
import { byId, h, patch } from "./lib/dom.js";
import { reportUnsent, toast } from "./lib/forms.js";
import * as live from "./lib/live.js";
import { noticesOf } from "./lib/notices.js";
import { PAGE_ROWS, empty } from "./lib/parts.js";
import { noteMoves } from "./lib/stray-taps.js";
import { explain, prose, tick } from "./lib/words.js";
import { PAGES } from "./pages/index.js";

/** @import { Notice } from "./lib/notices.js" */
/** @import { View } from "./lib/parts.js" */

/** @type {{name: string, view: View, body: HTMLElement} | null} */
let current = null;
let [reads, waitingCount] = [0, 0];

async function arrive() {
  const token = location.hash.match(/^#token=(.*)/)?.[1];
  if (token === undefined && current) return navigate(true);
  // Reads in the old session would take its end for the new one's.
  live.stop();
  reads += 1;
  try {
    if (token !== undefined) {
      history.replaceState(null, "", "#/");
      await signIn(token).catch((error) => {
        if (!hasSession()) throw error;
        toast("wait", explain(error));
      });
    }
    if (!hasSession()) return leave();
    await identify();
  } catch (error) {
    return leave(error);
  }
  const out = () =>
    signOut().then(
      () => {
        leave();
        patch(byId("toasts"));
      },
      (error) => toast("bad", explain(error)),
    );
  const who = session.actor + (session.readOnly ? " (read-only)" : "");
  patch(byId("account"), h("span", {}, who), h("button", { onclick: out }, "Sign out"));
  live.start(read);
  navigate(false);
}

/** @param {boolean} moveFocus */
function navigate(moveFocus) {
  const [, name = "", subject = "", query] =
    location.hash.match(/^#\/([a-z-]*)\/?([\w-]*)\??(.*)/) ?? [];
  const page = PAGES.find((page) => page.name === name) ?? PAGES[0];
  const view = page.open(new URLSearchParams(query), subject);
  const title = h("h1", { tabindex: -1 }, view.title ?? page.title);
  const body = h("div", { class: "body" }, h("p", { class: "aside" }, "Loading…"));
  current = { name: page.name, view, body };
  document.title = `${title.textContent} · smm`;
  closeDialogs();
  byId("main").replaceChildren(
    h("div", { class: "top" }, title, h("div", { class: "buttons" }, view.actions)),
    h("div", { class: "controls" }, view.controls),
    body,
  );
  drawPages();
  if (moveFocus) title.focus();
  void live.refresh();
}

async function read() {
  const own = ++reads;
  if (!current) return;
  const { view, body } = current;
  /** @type {Notice[]} */
  let notices = [];
  try {
    const pending = { state: "pending", limit: PAGE_ROWS + 1 };
    /** @type {[Api.Status, Api.Request[]]} */
    const [status, waiting] = await Promise.all([get("/status"), get("/requests", pending)]);
    notices = noticesOf(status);
    const content = await view.load({ status, waiting });
    if (own !== reads) return;
    waitingCount = waiting.length;
    const draw = () => {
      patch(body, content);
      body.dataset.state = "fresh";
      drawBanners(notices);
      drawPages();
    };
    if (body.dataset.state) noteMoves(draw);
    else draw();
  } catch (error) {
    if (own !== reads) return;
    if (isSignedOut(error)) return leave(error);
    if (!body.dataset.state) patch(body);
    noteMoves(() => {
      body.dataset.state = "stale";
      drawBanners(notices, error);
    });
  }
}

/** @param {Notice[]} [notices] @param {unknown} [error] */
function drawBanners(notices = [], error) {
  patch(
    byId("banners"),
    notices.map(([tone, text]) => h("p", { class: tone }, prose(text))),
    !!error && h("p", { class: "wait" }, "This page is not up to date. ", explain(error)),
  );
}

function drawPages() {
  const waiting = waitingCount > PAGE_ROWS ? `${PAGE_ROWS}+` : String(waitingCount);
  const tab = (/** @type {(typeof PAGES)[0]} */ { name, title }) =>
    h(
      "a",
      { href: `#/${name}`, "aria-current": name === current?.name && "page" },
      title,
      name === "requests" &&
        waitingCount > 0 &&
        h("span", { class: "count", title: "waiting" }, waiting),
    );
  patch(byId("pages"), current && PAGES.map(tab));
}

/** Leaves nothing of the mesh on the screen, but for the changes that failed. @param {unknown} [cause] */
function leave(cause) {
  live.stop();
  current = null;
  reads += 1;
  reportUnsent();
  closeDialogs();
  ["pages", "account", "banners"].forEach((id) => patch(byId(id)));
  document.querySelectorAll(".toast:not(.bad)").forEach((notice) => notice.remove());
  document.title = "Sign in · smm";
  const how = "Run `smm console`, and open the link that it prints. There is no password.";
  byId("main").replaceChildren(
    h(
      "div",
      { class: "signed-out" },
      empty("Sign in", how, !!cause && h("p", { class: "fault" }, explain(cause))),
    ),
  );
}

function closeDialogs() {
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
}

addEventListener("hashchange", arrive);
addEventListener("storage", () => {
  if (!isReplaced()) return;
  leave(
    hasSession() && new Error("Another tab has signed in. Reload this one to share its session"),
  );
});
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key !== "/" || document.activeElement?.closest("input, dialog")) return;
  if (!(search instanceof HTMLElement)) return;
  event.preventDefault();
  search.focus();
});
setInterval(() => noteMoves(tick), 1000);
void arrive();
