// The page's address, `#/NAME/SUBJECT?PARAMS`. It holds every search, filter and page number.

import { queryString } from "./api.js";
import { refresh } from "./live.js";

/** @typedef {Record<string, string | null>} Changes A parameter that is empty is taken out. */

export function address() {
  const [, name = "", subject = "", query] =
    location.hash.match(/^#\/([a-z-]*)\/?([\w-]*)\??(.*)/) ?? [];
  return { name, subject, params: new URLSearchParams(query) };
}

/** @param {string} name */
export function param(name) {
  return address().params.get(name);
}

/** @param {Changes} changes */
export function addressWith(changes) {
  const params = { ...Object.fromEntries(address().params), ...changes };
  return (location.hash.split("?")[0] || "#/") + queryString(params);
}

/** A step that Back takes back. @param {Changes} changes */
export function go(changes) {
  history.pushState(null, "", addressWith(changes));
  void refresh();
}

/** For a filter, which starts every list at its first page. @param {Changes} changes */
export function narrow(changes) {
  const pages = [...address().params.keys()].filter((name) => name.endsWith("page"));
  const first = Object.fromEntries(pages.map((name) => [name, null]));
  history.replaceState(null, "", addressWith({ ...first, ...changes }));
  void refresh();
}
