// The nodes on a ring, in order of name, and an arrow for each pair that has Links. On a ring no
// name hides another, and nothing moves when a Link changes.

import { svg } from "../lib/dom.js";

/** @typedef {{name: string, tone: string, status: string}} Dot */
/** @typedef {[number, number]} Spot */

/** Up to here names lie level, and arrows carry their ports. */
const FEW = 12;
const MOST_LABELLED_ARROWS = 12;
const SPACING = 18;
const LONGEST_NAME = 18;
const LETTER_WIDTH = 7.5;

/**
 * @param {Dot[]} dots @param {Api.Pair[]} pairs Both ends of each are among the dots.
 * @param {string} chosen The node whose arrows stand out, or "".
 * @param {(name: string) => void} choose
 * @param {number} room The width that it may take, in pixels.
 */
export function meshPicture(dots, pairs, chosen, choose, room) {
  const isFew = dots.length <= FEW;
  const longest = Math.min(LONGEST_NAME, Math.max(...dots.map((dot) => dot.name.length)));
  const margin = 26 + LETTER_WIDTH * longest;
  const radius = isFew
    ? Math.max(90, Math.min(175, room / 2 - margin))
    : Math.max(170, (SPACING * dots.length) / (2 * Math.PI));
  const size = isFew ? 9 : 4.5;
  const angles = new Map(
    dots.map((dot, index) => [dot.name, 2 * Math.PI * (index / dots.length - 0.25)]),
  );
  const spot = (/** @type {string} */ name) => polar(angles.get(name) ?? 0, radius);

  const touches = (/** @type {Api.Pair} */ pair) =>
    [pair.sourceNodeId, pair.targetNodeId].includes(chosen);
  const near = new Set(
    pairs.filter(touches).flatMap((pair) => [pair.sourceNodeId, pair.targetNodeId]),
  );
  const isLabelled =
    isFew && (chosen ? pairs.filter(touches) : pairs).length <= MOST_LABELLED_ARROWS;
  const shapes = pairs.map((pair) =>
    arrow(spot(pair.sourceNodeId), spot(pair.targetNodeId), radius, size, isFew),
  );
  /** @type {Spot[]} */
  const taken = [];
  const arrows = pairs.map((pair, index) => {
    const isFaded = !!chosen && !touches(pair);
    const tone = pair.drifted ? "bad" : pair.open ? "open" : "wait";
    const ports = pair.firstPort + (pair.links > 1 ? ` +${pair.links - 1}` : "");
    const { line, head, course } = shapes[index];
    const others = () => shapes.flatMap((shape, at) => (at === index ? [] : shape.course));
    const place = isLabelled && !isFaded && clearest(course.slice(4, -4), [...others(), ...taken]);
    if (place) taken.push(place, [place[0] - 30, place[1]], [place[0] + 30, place[1]]);
    const emphasis = isFaded ? "faded" : chosen ? "strong" : "";
    return svg(
      "g",
      {
        class: `edge ${tone} ${emphasis}`,
        "data-key": `${pair.sourceNodeId} ${pair.targetNodeId}`,
      },
      svg("title", {}, `${pair.sourceNodeId} → ${pair.targetNodeId} ${ports}`),
      svg("path", { class: "line", d: line }),
      svg("path", { class: "head", d: head }),
      place && svg("text", { x: place[0], y: place[1] }, ports),
    );
  });

  const marks = dots.map(({ name, tone, status }) => {
    const [cx, cy] = spot(name);
    const emphasis = name === chosen ? "strong" : chosen && !near.has(name) ? "faded" : "";
    const short = name.length > LONGEST_NAME ? `${name.slice(0, 10)}…${name.slice(-7)}` : name;
    return svg(
      "g",
      {
        class: `dot ${tone} ${emphasis}`,
        "data-key": name,
        onclick: () => choose(name === chosen ? "" : name),
      },
      svg("title", {}, `${name}: ${status}`),
      svg("circle", { cx, cy, r: size }),
      svg("text", label(angles.get(name) ?? 0, radius + size + 7, isFew), short),
    );
  });

  const [x, y] = [radius + margin, radius + (isFew ? 44 : margin)];
  const style = `mesh ${isFew ? "few" : "many"} ${pairs.length > 400 ? "dense" : ""}`;
  const about = `${dots.length} nodes and ${pairs.length} arrows. The Links page has the same as a table.`;
  return svg(
    "svg",
    {
      class: style,
      viewBox: `${-x} ${-y} ${2 * x} ${2 * y}`,
      width: 2 * x,
      role: "img",
      "aria-label": about,
    },
    arrows,
    marks,
  );
}

/** @param {number} angle @param {number} distance @param {boolean} isLevel */
function label(angle, distance, isLevel) {
  const [across, down] = polar(angle, 1);
  const isLeft = across < -0.001;
  if (!isLevel) {
    const transform = `rotate(${(angle * 180) / Math.PI + (isLeft ? 180 : 0)})`;
    return { transform, x: isLeft ? -distance : distance, "text-anchor": isLeft ? "end" : "start" };
  }
  const anchor = Math.abs(across) < 0.1 ? "middle" : isLeft ? "end" : "start";
  return { x: across * distance, y: down * (distance + 6), "text-anchor": anchor };
}

/**
 * It bends towards the centre, the more the further it goes, and to its own right, so that the two
 * directions between a pair stay apart.
 * @param {Spot} from @param {Spot} to @param {number} radius @param {number} size @param {boolean} isFew
 */
function arrow(from, to, radius, size, isFew) {
  const [dx, dy] = [to[0] - from[0], to[1] - from[1]];
  const length = Math.hypot(dx, dy);
  const inward = isFew ? 0.85 : 0.85 - (0.3 * length) / radius;
  const aside = (isFew ? 30 : 6) / length;
  /** @type {Spot} */
  const bend = [
    ((from[0] + to[0]) / 2) * inward - dy * aside,
    ((from[1] + to[1]) / 2) * inward + dx * aside,
  ];
  const headLength = isFew ? 11 : 8;
  const [start, tip, base] = [
    toward(from, bend, size + 2),
    toward(to, bend, size + 2),
    toward(to, bend, size + 2 + headLength),
  ];
  const [wx, wy] = [(tip[1] - base[1]) * 0.4, (base[0] - tip[0]) * 0.4];
  const along = (/** @type {number} */ t, /** @type {number} */ axis) =>
    (1 - t) ** 2 * start[axis] + 2 * t * (1 - t) * bend[axis] + t ** 2 * base[axis];
  /** @type {Spot[]} */
  const course = Array.from({ length: isFew ? 21 : 0 }, (_, n) => [
    along(n / 20, 0),
    along(n / 20, 1),
  ]);
  return {
    line: `M${start}Q${bend} ${base}`,
    head: `M${tip}L${base[0] + wx},${base[1] + wy}L${base[0] - wx},${base[1] - wy}Z`,
    course,
  };
}

/** The best place for a label, which is wider than high. @param {Spot[]} places @param {Spot[]} obstacles */
function clearest(places, obstacles) {
  const room = (/** @type {Spot} */ [x, y]) =>
    Math.min(24, ...obstacles.map(([ox, oy]) => Math.hypot((ox - x) / 2.5, oy - y)));
  const worth = places.map(
    (place, index) => room(place) - Math.abs(index - places.length / 2) / 10,
  );
  return places[worth.indexOf(Math.max(...worth))];
}

/** @param {Spot} from @param {Spot} to @param {number} distance @returns {Spot} */
function toward(from, to, distance) {
  const [dx, dy] = polar(Math.atan2(to[1] - from[1], to[0] - from[0]), distance);
  return [from[0] + dx, from[1] + dy];
}

/** @param {number} angle @param {number} distance @returns {Spot} */
function polar(angle, distance) {
  return [Math.cos(angle) * distance, Math.sin(angle) * distance];
}
