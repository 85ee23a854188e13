// The control API, as this browser's session may call it.

const CONTROL = "/api/v1/control";
const SECRET = "smm-session";

/** Who is signed in, and how far the hub's clock is ahead of this one, in milliseconds. */
export const session = { actor: "", readOnly: true, skew: 0 };

/** This tab's own copy, so that it never acts as someone whom it does not show. */
let secret = "";

export class Problem extends Error {
  /** @param {number} status @param {string} detail @param {string} [hint] */
  constructor(status, detail, hint) {
    super(detail);
    this.status = status;
    this.hint = hint;
  }
}

/** @param {unknown} error */
export function isSignedOut(error) {
  return error instanceof Problem && error.status === 401;
}

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

/** @param {string} path @param {Query} [query] @returns {Promise<any>} */
export async function get(path, query) {
  return (await send(CONTROL + path + queryString(query))).json();
}

/**
 * One page of a list, and the cursor of the next.
 * @param {string} path @param {Query} query
 * @returns {Promise<{rows: any[], next: string | null}>}
 */
export async function list(path, query) {
  const response = await send(CONTROL + path + queryString(query));
  const next = response.headers.get("Link")?.match(/\?(.*)>/)?.[1];
  return { rows: await response.json(), next: new URLSearchParams(next).get("cursor") };
}

/** @param {string} path @param {object} body @returns {Promise<any>} */
export async function change(path, body) {
  return post(CONTROL + path, { ...body, idempotencyKey: crypto.randomUUID() });
}

/** The events from now on. @param {AbortSignal} signal */
export async function events(signal) {
  const response = await send(`${CONTROL}/events?last=0`, { signal });
  return /** @type {ReadableStream} */ (response.body).getReader();
}

/** @param {string} token */
export async function signIn(token) {
  // The hub ends the session that this call comes with.
  secret = localStorage.getItem(SECRET) ?? "";
  localStorage.setItem(SECRET, (await post("/sign-in", { token })).secret);
}

export async function signOut() {
  await post("/sign-out", {});
  localStorage.removeItem(SECRET);
}

export function hasSession() {
  return localStorage.getItem(SECRET) !== null;
}

/** Whether another tab has signed in or out since `identify`. */
export function isReplaced() {
  return localStorage.getItem(SECRET) !== secret;
}

export async function identify() {
  secret = localStorage.getItem(SECRET) ?? "";
  /** @type {Api.WhoAmI} */
  const { actor, readOnly, serverTime } = await (await send("/api/v1/whoami")).json();
  Object.assign(session, { actor, readOnly, skew: Date.parse(serverTime) - Date.now() });
}

/** With its `?`, and without what is empty. @param {Query} [query] */
export function queryString(query = {}) {
  const pairs = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const text = new URLSearchParams(pairs.map(([name, value]) => [name, String(value)])).toString();
  return text && `?${text}`;
}

/** @param {string} url @param {object} body @returns {Promise<any>} */
async function post(url, body) {
  const signal = AbortSignal.timeout(90_000);
  return (await send(url, { method: "POST", body: JSON.stringify(body), signal })).json();
}

/** @param {string} url @param {RequestInit} [options] */
async function send(url, options) {
  const response = await fetch(url, {
    signal: AbortSignal.timeout(30_000),
    headers: { "X-Smm-Session": secret },
    // Under the page's own policy, some browsers would send `Origin: null`.
    referrerPolicy: "same-origin",
    ...options,
  }).catch(() => {
    const hint = options?.method
      ? "The change may have been made all the same."
      : "Check that smm-control, and your SSH tunnel if you use one, are running.";
    throw new Problem(0, "the hub does not answer", hint);
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Problem(response.status, problem.detail ?? `HTTP ${response.status}`, problem.hint);
}
