import { h, svg } from "../lib/dom.js";

const [WIDTH, HEIGHT] = [300, 80];

/**
 * A line over time, broken where a value or a run of samples is missing.
 * @param {string} title @param {number[]} times Rising. @param {(number | null)[]} values
 * @param {(value: number) => string} format @param {number} leastTop
 */
export function chart(title, times, values, format, leastTop) {
  const known = values.filter((value) => value !== null);
  const [top, latest] = [Math.max(leastTop, ...known), values.at(-1)];
  const span = Math.max(1, times[times.length - 1] - times[0]);
  const steps = times.slice(1).map((time, index) => time - times[index]);
  const usualStep = steps.sort((a, b) => a - b)[steps.length >> 1];

  /** @type {number[][][]} */
  const runs = [];
  values.forEach((value, index) => {
    if (value === null) return;
    const goesOn = values[index - 1] != null && times[index] - times[index - 1] < 4 * usualStep;
    if (!goesOn) runs.push([]);
    runs[runs.length - 1].push([
      (WIDTH * (times[index] - times[0])) / span,
      HEIGHT * (1 - value / top),
    ]);
  });
  const line = (/** @type {number[][]} */ run) => `M${run.join("L")}h0`;
  const area = (/** @type {number[][]} */ run) => `${line(run)}V${HEIGHT}H${run[0][0]}Z`;
  const range = known.length
    ? `${format(Math.min(...known))} to ${format(Math.max(...known))}`
    : "unknown";
  return h(
    "figure",
    { class: "card chart" },
    h(
      "figcaption",
      {},
      h("span", {}, title),
      h("strong", {}, latest == null ? "–" : format(latest)),
    ),
    h("div", { class: "scale", "aria-hidden": "true" }, format(top)),
    svg(
      "svg",
      {
        viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": `${title}: ${range}`,
      },
      svg("path", { class: "area", d: runs.map(area).join("") }),
      svg("path", { class: "line", d: runs.map(line).join("") }),
    ),
  );
}
