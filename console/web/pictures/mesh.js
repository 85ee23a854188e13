// Nodes and groups on a ring, and an arrow for each pair that has Links. On a ring no name hides
// another, and nothing moves when a Link changes.

import { addressWith, go } from "../lib/address.js";
import { svg } from "../lib/dom.js";

/**
 * @typedef {object} Dot
 * @property {string} key What the address's `focus` is for it.
 * @property {string} name
 * @property {number} nodes
 * @property {string} tone
 * @property {string} status
 * @property {boolean} isFocus
 */
/** @typedef {{from: Dot, to: Dot, tone: string, label: string, detail: string}} Arrow */
/** @typedef {[number, number]} Spot */

/** Up to here names lie level, and arrows carry their ports. */
const FEW = 12;
const MOST_LABELLED_ARROWS = 12;
const LONGEST_NAME = 22;
const LETTER_WIDTH = 8.5;

/**
 * @param {Dot[]} dots @param {Arrow[]} arrows Each joins two of the dots.
 * @param {number} room The width that it may take, in pixels.
 */
export function meshPicture(dots, arrows, room) {
  const longest = Math.min(LONGEST_NAME, Math.max(...dots.map((dot) => dot.name.length)));
  const margin = 30 + LETTER_WIDTH * longest;
  const isFew = dots.length <= FEW;
  const radius = Math.max(isFew ? 90 : 4 * dots.length, Math.min(190, room / 2 - margin));
  const size = isFew ? 9 : 6;
  const angle = (/** @type {Dot} */ dot) => 2 * Math.PI * (dots.indexOf(dot) / dots.length - 0.25);
  const spot = (/** @type {Dot} */ dot) => polar(angle(dot), radius);

  const isLabelled = isFew && arrows.length <= MOST_LABELLED_ARROWS;
  const shapes = arrows.map(({ from, to }) => arrow(spot(from), spot(to), radius, size, isFew));
  /** @type {Spot[]} */
  const taken = [];
  const edges = arrows.map(({ from, to, tone, label, detail }, index) => {
    const { line, head, course } = shapes[index];
    const others = () => shapes.flatMap((shape, at) => (at === index ? [] : shape.course));
    const place = isLabelled && clearest(course.slice(4, -4), [...others(), ...taken]);
    if (place) taken.push(place, [place[0] - 30, place[1]], [place[0] + 30, place[1]]);
    return svg(
      "g",
      { class: `edge ${tone}`, "data-key": `${from.key} ${to.key}` },
      svg("title", {}, `${from.name} → ${to.name} ${label}: ${detail}`),
      svg("path", { class: "line", d: line }),
      svg("path", { class: "head", d: head }),
      place && svg("text", { x: place[0], y: place[1] }, label),
    );
  });

  const marks = dots.map((dot) => {
    const { key, name, nodes, tone, status, isFocus } = dot;
    const [x, y] = spot(dot);
    const short = name.length > LONGEST_NAME ? `${name.slice(0, 10)}…${name.slice(-11)}` : name;
    const onclick = (/** @type {Event} */ event) => {
      event.preventDefault();
      go({ focus: key });
    };
    const style = `dot ${tone} ${isFocus ? "strong" : ""}`;
    return svg(
      "a",
      { class: style, "data-key": key, href: addressWith({ focus: key }), onclick },
      svg("title", {}, `${name}: ${status}`),
      nodes > 1
        ? svg("rect", { x: x - size, y: y - size, width: 2 * size, height: 2 * size, rx: 2 })
        : svg("circle", { cx: x, cy: y, r: size }),
      svg("text", label(angle(dot), radius + size + 7, isFew), short),
    );
  });

  const [x, y] = [radius + margin, radius + (isFew ? 44 : margin)];
  const picture = {
    class: `mesh ${isFew ? "few" : "many"} ${arrows.length > 60 ? "dense" : ""}`,
    viewBox: `${-x} ${-y} ${2 * x} ${2 * y}`,
    // Any smaller, and the names could not be read: the picture scrolls instead.
    width: Math.max(Math.min(2 * x, room), 1.65 * x),
    role: "group",
    "aria-label": "The mesh. Pick a node or a group to see its Links alone.",
  };
  return svg("svg", picture, svg("g", { "aria-hidden": "true" }, edges), marks);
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
