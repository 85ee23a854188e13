// Keeps the page that a link named while its user signs in, which may be in another tab.

import { address } from "./address.js";

const WANTED = "smm-wanted-page";
const KEPT_MS = 15 * 60 * 1000;

/** @param {boolean} isAny Also a page that is about no one thing, such as a list. */
export function keepWantedPage(isAny) {
  if (!(isAny ? address().name : address().subject)) return;
  localStorage.setItem(WANTED, JSON.stringify({ hash: location.hash, at: Date.now() }));
}

/** Goes there, unless the address names a page of its own. */
export function openWantedPage() {
  const { hash, at } = JSON.parse(localStorage.getItem(WANTED) ?? "{}");
  localStorage.removeItem(WANTED);
  if (Date.now() - at < KEPT_MS && !address().name) history.replaceState(null, "", hash);
}
