// usage: node provider.js PORT
//
// An OIDC provider on loopback, which ends when its stdin closes. The package `oidc-provider` serves
// the discovery document and the keys, and signs the tokens. These routes stand in for a CI system:
//
//   /ci/token   answers as GitHub's ACTIONS_ID_TOKEN_REQUEST_URL does; see `issue` for its query
//   /ci/rotate  signs with a new key from now on, and still publishes the old ones
//   /ci/retire  stops publishing the old ones

import { createPublicKey, generateKeyPairSync, randomUUID } from "node:crypto";
import { createServer } from "node:http";

import Provider from "oidc-provider";

const BEARER = "Bearer runner-secret";
const port = Number(process.argv[2]);
const issuer = `http://127.0.0.1:${port}`;

const curveKey = named(generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey);
let rsaKeys = [newRsaKey()];
let serve = provider(issuer).callback();

createServer((request, response) => {
  const url = new URL(request.url ?? "/", issuer);
  if (!url.pathname.startsWith("/ci/")) return void serve(request, response);
  if (request.headers.authorization !== BEARER) return void response.writeHead(401).end();
  answer(url).then(
    (body) => response.setHeader("content-type", "application/json").end(JSON.stringify(body)),
    (error) => response.writeHead(500).end(String(error.error_description ?? error)),
  );
}).listen(port, "127.0.0.1", () => console.log("ready"));

process.stdin.on("end", () => process.exit()).resume();

/** @param {URL} url */
async function answer({ pathname, searchParams }) {
  if (pathname === "/ci/token") return { value: await issue(Object.fromEntries(searchParams)) };
  if (pathname === "/ci/rotate") rsaKeys = [newRsaKey(), ...rsaKeys];
  else if (pathname === "/ci/retire") rsaKeys = rsaKeys.slice(0, 1);
  else throw new Error(`no route ${pathname}`);
  serve = provider(issuer).callback();
  return {};
}

/**
 * An ID token. Any other parameter is a claim.
 * @param {Record<string, string>} query
 */
async function issue({ audience, alg = "RS256", iss = issuer, seconds = "300", ...claims }) {
  const signer = provider(iss, {
    client_id: audience,
    // It signs an HS256 token, which anyone could then make.
    client_secret: publicPem(rsaKeys[0]).replaceAll("\n", ""),
    redirect_uris: ["https://ci.example.test/"],
    id_token_signed_response_alg: /** @type {"RS256"} */ (alg === "none" ? "RS256" : alg),
  });
  const token = new signer.IdToken({}, { client: await signer.Client.find(audience) });
  Object.entries({ jti: randomUUID(), ...claims }).forEach((claim) => token.set(...claim));
  const expiresAt = Math.floor(Date.now() / 1000) + Number(seconds);
  const signed = await token.issue({ use: "idtoken", expiresAt });
  return alg === "none" ? unsigned(signed) : signed;
}

/**
 * @param {string} name
 * @param {import("oidc-provider").ClientMetadata[]} clients
 */
function provider(name, ...clients) {
  return new Provider(name, {
    clients,
    jwks: { keys: [...rsaKeys, curveKey] },
    enabledJWA: { idTokenSigningAlgValues: ["RS256", "PS256", "ES256", "HS256"] },
    cookies: { keys: [randomUUID()] },
    features: { devInteractions: { enabled: false } },
  });
}

/**
 * No provider would issue this.
 * @param {string} token
 */
function unsigned(token) {
  const header = JSON.stringify({ alg: "none", typ: "JWT", kid: rsaKeys[0].kid });
  return `${Buffer.from(header).toString("base64url")}.${token.split(".")[1]}.`;
}

function newRsaKey() {
  return named(generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey);
}

/** @param {import("node:crypto").KeyObject} key */
function named(key) {
  return { ...key.export({ format: "jwk" }), kid: randomUUID() };
}

/** @param {import("node:crypto").JsonWebKey} key */
function publicPem(key) {
  return String(createPublicKey({ key, format: "jwk" }).export({ type: "spki", format: "pem" }));
}
