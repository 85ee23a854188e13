// usage: node people.js PORT
//
// An OIDC provider on loopback at which people sign in. It ends when its stdin closes. The package
// `oidc-provider` does all of the protocol; its one page asks who you are, and for no password.
//
//   /admin/put?sub=S&name=N&groups=A,B   adds or changes a person; `terse` keeps ID tokens bare
//   /admin/remove?sub=S
//   /admin/down, /admin/up               while it is down, it drops every other connection

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { createServer } from "node:http";

import Provider from "oidc-provider";

const PAGE = `<!doctype html><html lang="en"><title>Provider</title><link rel="icon" href="data:,">
  <form><input name="sub"><button>Continue</button></form>`;
const port = Number(process.argv[2]);
const issuer = `http://127.0.0.1:${port}`;
const redirect_uris = ["http://127.0.0.1:7445/sso", "http://127.0.0.1:7444/"];

/** @type {Map<string, Record<string, string>>} */
const people = new Map();
let isDown = false;

const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const provider = new Provider(issuer, {
  clients: [
    {
      client_id: "smm",
      client_secret: "top:secret+/ word",
      grant_types: ["authorization_code", "refresh_token"],
      redirect_uris,
    },
    { client_id: "no-refresh", token_endpoint_auth_method: "none", redirect_uris },
  ],
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomUUID()] },
  claims: { profile: ["preferred_username"], groups: ["groups"] },
  conformIdTokenClaims: false,
  rotateRefreshToken: true,
  pkce: { required: () => true },
  features: { devInteractions: { enabled: false } },
  findAccount(_, sub) {
    const person = people.get(sub);
    if (!person) return undefined;
    const all = { sub, preferred_username: person.name, groups: person.groups.split(",") };
    const isBare = (/** @type {string} */ use) => use === "id_token" && "terse" in person;
    return { accountId: sub, claims: (use) => (isBare(use) ? { sub } : all) };
  },
});
const serve = provider.callback();

createServer((request, response) => {
  const { pathname, searchParams } = new URL(request.url ?? "/", issuer);
  const query = Object.fromEntries(searchParams);
  if (pathname.startsWith("/admin/")) {
    if (pathname === "/admin/put") people.set(query.sub, query);
    else if (pathname === "/admin/remove") people.delete(query.sub);
    else isDown = pathname === "/admin/down";
    response.end("{}");
  } else if (isDown) request.socket.destroy();
  else if (!pathname.startsWith("/interaction/")) void serve(request, response);
  else if (!query.sub) response.setHeader("content-type", "text/html").end(PAGE);
  else signIn(request, response, query.sub).catch((error) => response.end(String(error)));
}).listen(port, "127.0.0.1", () => console.log("ready"));

process.stdin.on("end", () => process.exit()).resume();

/**
 * @param {import("node:http").IncomingMessage} request
 * @param {import("node:http").ServerResponse} response
 * @param {string} accountId
 */
async function signIn(request, response, accountId) {
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId, clientId: String(params.client_id) });
  grant.addOIDCScope(String(params.scope));
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}
