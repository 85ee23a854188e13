// Signing in by the provider. It sends the browser back to this page, with its response as the query.

import { beginSso, finishSso, offersSso } from "./api.js";
import { h } from "./dom.js";
import { toast } from "./toasts.js";
import { explain } from "./words.js";

const ATTEMPT = "smm-sso-attempt";

/** It stays hidden unless the hub has a provider. */
export function ssoButton() {
  const place = h("p", { hidden: true });
  const onclick = () => begin().catch((error) => toast("bad", explain(error)));
  offersSso().then(
    (isOffered) => {
      if (!isOffered) return;
      place.append(h("button", { class: "primary", onclick }, "Use single sign-on"));
      place.removeAttribute("hidden");
    },
    () => {},
  );
  return place;
}

/** Does nothing unless this tab began a sign-in, and has just come back from it. */
export async function finishIfReturning() {
  const [response, begun] = [location.search.slice(1), sessionStorage.getItem(ATTEMPT)];
  if (!new URLSearchParams(response).has("state")) return;
  const { attempt, page } = JSON.parse(begun ?? "{}");
  history.replaceState(null, "", `/${page || "#/"}`);
  sessionStorage.removeItem(ATTEMPT);
  if (attempt) await finishSso(attempt, response);
}

async function begin() {
  const { url, attempt } = await beginSso();
  sessionStorage.setItem(ATTEMPT, JSON.stringify({ attempt, page: location.hash }));
  location.assign(url);
}
