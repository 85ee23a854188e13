// What a Link carries: a protocol and its ports. A port is like 22, "30000-32767" or null.

/** @typedef {{protocol?: string | null, port?: Api.PortRange}} Service No protocol is any. */

const LAST_PORT = 65535;

/** As in `tcp/22`, `udp/30000-32767`, `ping` or `all`. @param {Service} service */
export function serviceText({ protocol, port }) {
  return [protocol, port].filter(Boolean).join("/");
}

/** As in "except tcp/22, ping", or nothing. @param {{except?: Service[]}} link */
export function exceptText({ except = [] }) {
  return except.length ? `except ${except.map(serviceText).join(", ")}` : "";
}

/** @param {Service} service */
export function isWide({ protocol, port }) {
  return protocol === "all" || typeof port === "string";
}

/** @param {string} protocol */
export function hasPorts(protocol) {
  return protocol === "tcp" || protocol === "udp";
}

/** Whether all of `inner` is part of `outer`. @param {Service} outer @param {Service} inner */
export function carries(outer, inner) {
  const [[first, last], [low, high]] = [span(outer.port), span(inner.port)];
  const isNamed = ["all", inner.protocol].includes(outer.protocol ?? "all");
  return isNamed && first <= low && high <= last;
}

/**
 * What was put in `serviceFields`. A protocol that is written with the ports, as in `53/udp`,
 * counts over the one chosen.
 * @param {Record<string, string>} values @returns {Pick<Required<Api.LinkSet>, "protocol" | "ports">}
 */
export function chosenService({ protocol, ports: text }) {
  if (!hasPorts(protocol)) return { protocol: /** @type {Api.Protocol} */ (protocol), ports: [] };
  const [, before, ports = "", after] =
    text.toLowerCase().match(/^(?:(tcp|udp)\/)?(.*?)(?:\/(tcp|udp))?$/) ?? [];
  if (["ping", "all"].includes(ports)) throw new Error(`Choose ${ports} as the protocol`);
  if (after && (before || ports.includes(",")))
    throw new Error("Put the protocol first, as in udp/53,123");
  return {
    protocol: /** @type {Api.Protocol} */ (before ?? after ?? protocol),
    ports: ports
      .replace(/\bssh\b/, "22")
      .split(",")
      .map(parseRange),
  };
}

/** @param {string} text */
function parseRange(text) {
  const [, first, last = first] = text.match(/^\s*(\d+)\s*(?:-\s*(\d+)\s*)?$/) ?? [];
  const [low, high] = [Number(first), Number(last)];
  if (!(1 <= low && low <= high && high <= LAST_PORT)) {
    throw new Error(`Write ports from 1 to ${LAST_PORT} as 22, or 80,443, or 8000-8009`);
  }
  return low === high ? low : `${low}-${high}`;
}

/** The first port and the last. @param {Service["port"]} port */
function span(port) {
  const [first, last = first] = String(port ?? `1-${LAST_PORT}`)
    .split("-")
    .map(Number);
  return [first, last];
}
