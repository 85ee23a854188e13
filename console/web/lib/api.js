// The control API, as this browser's session may call it.

const CONTROL = "/api/v1/control";
const SECRET = "smm-session";
const CHECK = "Check that smm-control, and your SSH tunnel if you use one, are running.";
const PATIENCE_MS = { pulse: 2500, preview: 10_000, read: 30_000, change: 90_000 };

/**
 * Who is signed in, and where. `skew` is how far the hub's clock is ahead of this one, in
 * milliseconds. `isOutage` says that the hub's firewall lets nothing pass.
 */
export const session = { actor: "", hub: "", readOnly: true, skew: 0, isOutage: false };

/** @type {Api.Rights} */
let ownRights = [];

/** Whether the operator has any of these, in some scope. @param {Api.Right[]} rights */
export function may(...rights) {
  return ownRights.some((own) => own.may.some((it) => it === "admin" || rights.includes(it)));
}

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

/**
 * @template T
 * @typedef {object} Change
 * @property {() => Promise<T>} send
 * @property {(signal: AbortSignal) => Promise<Api.Preview & {note?: import("./dom.js").Child}>} preview
 */

/**
 * @template {Routes.Get} R
 * @param {R} route @param {Routes.Query<R>} [query] Its `id` fills the route's `{id}`.
 * @returns {Promise<Routes.Got<R>>}
 */
export async function get(route, query) {
  return (await read(route, query)).json();
}

/**
 * One page of a list, the cursor of the next, and the size of the whole if `count` asked for it.
 * @template {Routes.List} R
 * @param {R} route @param {Routes.Query<R>} [query]
 * @returns {Promise<{rows: Routes.Row<R>[], next: string | null, total: number}>}
 */
export async function list(route, query) {
  const response = await read(route, query);
  const next = response.headers.get("Link")?.match(/\?(.*)>/)?.[1];
  const total = Number(response.headers.get("X-Total-Count"));
  return { rows: await response.json(), next: new URLSearchParams(next).get("cursor"), total };
}

/**
 * Every page of a list.
 * @template {Routes.List} R
 * @param {R} route @param {Routes.Query<R>} query
 */
export async function all(route, query) {
  let { rows, next } = await list(route, query);
  while (next) {
    const page = await list(route, { ...query, cursor: next });
    [rows, next] = [rows.concat(page.rows), page.next];
  }
  return rows;
}

/**
 * @template {Routes.Post} R
 * @param {R} route @param {Routes.Body<R>} body Its `id` fills the route's `{id}`.
 * @returns {Change<Routes.Posted<R>>}
 */
export function change(route, body) {
  const [url, rest] = filled(route, body);
  const keyed = () => ({ ...rest, idempotencyKey: crypto.randomUUID() });
  return {
    send: () => post(url, keyed()),
    async preview(given) {
      const signal = AbortSignal.any([given, AbortSignal.timeout(PATIENCE_MS.preview)]);
      const options = { method: "POST", body: JSON.stringify(keyed()), signal };
      return (await send(`${url}/preview`, options, "You can go on without one.")).json();
    },
  };
}

/** The events from now on. @param {AbortSignal} signal */
export async function events(signal) {
  const response = await send(`${CONTROL}/events?last=0`, { signal });
  return /** @type {ReadableStream} */ (response.body).getReader();
}

/** @param {string} token */
export function signIn(token) {
  return openSession("/sign-in", { token });
}

/** @returns {Promise<boolean>} */
export async function offersSso() {
  return (await send("/sso", { signal: AbortSignal.timeout(PATIENCE_MS.read) })).json();
}

/** @returns {Promise<Api.SsoBegun>} */
export function beginSso() {
  return post("/sso/begin", {});
}

/** @param {string} attempt @param {string} response The query that the provider sent back. */
export function finishSso(attempt, response) {
  return openSession("/sso/finish", { attempt, response });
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
  await pulse(PATIENCE_MS.read);
}

/** Fails unless the hub answers promptly. The hub queues this call behind no other. */
export async function pulse(patience = PATIENCE_MS.pulse) {
  const response = await send("/api/v1/whoami", { signal: AbortSignal.timeout(patience) });
  /** @type {Api.WhoAmI} */
  const { actor, hub, readOnly, rights, serverTime } = await response.json();
  const skew = Date.parse(serverTime) - Date.now();
  Object.assign(session, { actor, hub, readOnly });
  ownRights = rights ?? [];
  // Less than this is the time that the answer took, and would make countdowns jitter.
  if (Math.abs(skew - session.skew) > 1000) session.skew = skew;
}

/** With its `?`, and without what is empty. @param {Query} [query] */
export function queryString(query = {}) {
  const pairs = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const text = new URLSearchParams(pairs.map(([name, value]) => [name, String(value)])).toString();
  return text && `?${text}`;
}

/** @param {string} url @param {object} body */
async function openSession(url, body) {
  // The hub ends the session that this call comes with.
  secret = localStorage.getItem(SECRET) ?? "";
  localStorage.setItem(SECRET, (await post(url, body)).secret);
}

/** @param {string} route @param {any} given @returns {[string, any]} */
function filled(route, { id, ...rest } = {}) {
  return [CONTROL + route.replace("{id}", encodeURIComponent(id)), rest];
}

/** @param {string} route @param {unknown} query */
function read(route, query) {
  const [url, rest] = filled(route, query);
  return send(url + queryString(rest), { signal: AbortSignal.timeout(PATIENCE_MS.read) });
}

/** @param {string} url @param {object} body @returns {Promise<any>} */
async function post(url, body) {
  const signal = AbortSignal.timeout(PATIENCE_MS.change);
  const options = { method: "POST", body: JSON.stringify(body), signal };
  return (await send(url, options, "The change may have been made all the same.")).json();
}

/** @param {string} url @param {RequestInit} options @param {string} hint For no answer. */
async function send(url, options, hint = CHECK) {
  const silence = new Problem(0, "the hub does not answer", hint);
  const response = await fetch(url, {
    headers: { "X-Smm-Session": secret },
    // Under the page's own policy, some browsers would send `Origin: null`.
    referrerPolicy: "same-origin",
    ...options,
  }).catch(() => Promise.reject(silence));
  if (response.ok) return response;
  const problem = await response.json().catch(() => null);
  // Anything but a problem comes from a proxy in between.
  throw problem?.detail ? new Problem(response.status, problem.detail, problem.hint) : silence;
}
