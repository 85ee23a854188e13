// Signs in, and shows the page that the address names.

import { followActiveHub, hasMoved } from "./lib/active-hub.js";
import { address } from "./lib/address.js";
import {
  Problem,
  get,
  hasSession,
  identify,
  isReplaced,
  isSignedOut,
  may,
  session,
  signIn,
  signOut,
} from "./lib/api.js";
import { byId, h, patch } from "./lib/dom.js";
import { closeDialogs, reportUnsent } from "./lib/forms.js";
import * as live from "./lib/live.js";
import { noticesOf } from "./lib/notices.js";
import { PAGE_ROWS } from "./lib/paging.js";
import { empty } from "./lib/parts.js";
import { keepFocus, noteScroll, restoreScroll } from "./lib/place.js";
import { finishIfReturning, ssoButton } from "./lib/sso.js";
import { dropSecondClick, noteMoves } from "./lib/stray-taps.js";
import { toast } from "./lib/toasts.js";
import { keepWantedPage, openWantedPage } from "./lib/wanted-page.js";
import { explain, hubProse, tick } from "./lib/words.js";
import { PAGES } from "./pages/index.js";

/** @import { Notice } from "./lib/notices.js" */
/** @import { View } from "./lib/parts.js" */

/** A read that takes longer leaves the page in doubt. */
const LATE_MS = 4000;

const MOVED = "Another hub has taken over. Each hub has its own sessions, so sign in again.";

let mustExplainMove = hasMoved;
/** @type {Notice[]} */
let notices = [];
/** @type {{name: string, view: View, body: HTMLElement, isDrawn?: boolean} | null} */
let current = null;
let [reads, waitingCount] = [0, 0];

async function arrive() {
  const token = location.hash.match(/^#token=(.*)/)?.[1];
  if (token === undefined && current) return navigate(true);
  keepWantedPage(mustExplainMove);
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
    await finishIfReturning();
    if (!hasSession()) return leave();
    await identify();
  } catch (error) {
    return leave(error);
  }
  mustExplainMove = false;
  const out = () =>
    signOut().then(
      () => {
        leave();
        patch(byId("toasts"));
      },
      (error) => toast("bad", explain(error)),
    );
  const who = `${session.actor}${session.readOnly ? " (read-only)" : ""} on ${session.hub}`;
  patch(byId("account"), h("span", {}, who), h("button", { onclick: out }, "Sign out"));
  openWantedPage();
  live.start({ read, doubt });
  navigate(false);
}

/** @param {boolean} moveFocus */
function navigate(moveFocus) {
  const { name, subject } = address();
  const page = PAGES.find((page) => page.name === name) ?? PAGES[0];
  const view = page.open(subject);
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
  const late = setTimeout(() => {
    if (own === reads) doubt(new Error("The hub is slow to answer"));
  }, LATE_MS);
  try {
    const [status, waiting] = await Promise.all([
      get("/status"),
      get("/requests", { state: "pending", limit: PAGE_ROWS + 1 }),
    ]);
    notices = noticesOf(status);
    session.isOutage = ["disabled", "unavailable"].includes(status.firewall);
    const content = await view.load({ status, waiting }).catch((error) => refusal(error, view));
    if (own !== reads) return;
    waitingCount = waiting.length;
    const draw = () => {
      keepFocus(() => patch(body, content));
      body.dataset.state = "fresh";
      drawBanners();
      drawPages();
    };
    if (current.isDrawn) return noteMoves(draw);
    current.isDrawn = true;
    draw();
    restoreScroll();
  } catch (error) {
    if (own === reads) doubt(error);
  } finally {
    clearTimeout(late);
  }
}

/** For an address that names nothing, or that the hub cannot read. @param {unknown} error @param {View} view */
function refusal(error, { missing = "" }) {
  if (error instanceof Problem && error.status === 403)
    return empty("This is outside your rights", "", h("p", {}, explain(error)));
  if (!(error instanceof Problem && [400, 404].includes(error.status))) throw error;
  return empty("Nothing was found", missing, h("p", {}, explain(error)));
}

/** Takes the colour out of what may no longer be true. @param {unknown} [cause] */
function doubt(cause) {
  if (isSignedOut(cause)) return leave(cause);
  noteMoves(() => {
    current?.body.setAttribute("data-state", "stale");
    if (cause) drawBanners(cause);
  });
}

/** @param {unknown} [error] */
function drawBanners(error) {
  patch(
    byId("banners"),
    notices.map(([tone, text]) => h("p", { class: tone }, hubProse(text))),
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
  patch(byId("pages"), current && PAGES.filter(({ needs }) => !needs || may(...needs)).map(tab));
}

/** Leaves nothing of the mesh on the screen, but for the changes that failed. @param {unknown} [cause] */
function leave(cause) {
  live.stop();
  [current, notices] = [null, []];
  reads += 1;
  reportUnsent();
  closeDialogs();
  ["pages", "account", "banners"].forEach((id) => patch(byId(id)));
  document.querySelectorAll(".toast:not(.bad)").forEach((notice) => notice.remove());
  document.title = "Sign in · smm";
  const how = "Run `smm console`, and open the link that it prints. There is no password.";
  const isForMove = mustExplainMove && (!cause || isSignedOut(cause));
  const why = isForMove ? MOVED : !!cause && explain(cause);
  byId("main").replaceChildren(
    h(
      "div",
      { class: "signed-out" },
      h("h1", { class: "unseen", tabindex: -1 }, "smm"),
      empty("Sign in", how, [ssoButton(), why && h("p", { class: "fault" }, why)]),
    ),
  );
}

byId("skip").onclick = () => document.querySelector("h1")?.focus();
byId("clear").onclick = () => patch(byId("toasts"));
addEventListener("click", dropSecondClick, true);
addEventListener("click", noteScroll, true);
addEventListener("hashchange", arrive);
addEventListener("resize", live.hurry);
addEventListener("storage", () => {
  if (!isReplaced()) return;
  leave(
    hasSession() && new Error("Another tab has signed in. Reload this one to share its session"),
  );
});
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key !== "/" || document.activeElement?.closest("input:not([type=checkbox]), dialog"))
    return;
  if (!(search instanceof HTMLElement)) return;
  event.preventDefault();
  search.focus();
});
setInterval(() => noteMoves(tick), 1000);
void arrive();
void followActiveHub();
