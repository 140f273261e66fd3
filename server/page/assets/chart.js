// A line or stacked chart in SVG. Its legend gives the values under the pointer, or else the usual ones.

import { byId, element } from "./dom.js";

/**
 * @typedef {object} Series
 * @property {string} label
 * @property {string} tone
 * @property {(number | null)[]} values One for each x; null leaves a gap.
 *
 * @typedef {object} Chart
 * @property {number[]} xs
 * @property {[number, number]} domain
 * @property {[number, string][]} xTicks
 * @property {number[]} yTicks They are spaced evenly, from the bottom to the top.
 * @property {(value: number) => number} [scale] Makes them so, if they are not.
 * @property {(value: number) => string} format
 * @property {Series[]} series
 * @property {"lines" | "filled" | "stacked" | "dotted"} look
 * @property {(index: number) => string} describe Names an x.
 * @property {number} usual The index that the legend shows.
 * @property {string} blank Shown when there is nothing to draw.
 */

const [HEIGHT, TOP, BOTTOM, RIGHT] = [160, 8, 140, 8];
const LETTER_WIDTH = 6.5;

/** Where the pointer is in each chart, so that a redraw keeps its reading. @type {Map<string, number>} */
const pointers = new Map();

/** @param {string} tag @param {Record<string, string | number>} attributes @param {Content[]} children */
function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, String(value));
  made.append(...children);
  return made;
}

/** The stretches of indexes that have a value. @param {(number | null)[]} values */
function stretches(values) {
  /** @type {number[][]} */
  const found = [[]];
  values.forEach((value, index) => (value === null ? found.push([]) : found[found.length - 1].push(index)));
  return found.filter((stretch) => stretch.length > 0);
}

/** @param {Chart} chart @param {number[]} lefts @param {(value: number) => number} y */
function shapes({ series, look }, lefts, y) {
  let floor = lefts.map(() => 0);
  return series.flatMap(({ tone, values }) => {
    const [below, above] = [floor, values.map((value, index) => floor[index] + (value ?? 0))];
    if (look === "stacked") floor = above;
    /** @type {(indexes: number[], heights: number[]) => string} */
    const trace = (indexes, heights) => indexes.map((index) => `${lefts[index]},${y(heights[index])}`).join(" ");
    return stretches(values).flatMap((stretch) => {
      const line = trace(stretch, above);
      const area = `${line} ${trace(stretch.toReversed(), below)}`;
      const dotted = look === "dotted" || (stretch.length === 1 && look !== "stacked");
      return [
        ...(look === "lines" ? [] : [svg("polygon", { class: `area ${look} ${tone}`, points: area })]),
        ...(look === "stacked" ? [] : [svg("polyline", { class: `line ${tone}`, points: line })]),
        ...(dotted ? stretch : []).map((at) => svg("circle", { class: tone, cx: lefts[at], cy: y(above[at]), r: 2.5 })),
      ];
    });
  });
}

/** @param {Chart} chart @param {number} index */
function legend({ series, format, describe, xs }, index) {
  const entries = series.map(({ label, tone, values }) => {
    const value = values[index] ?? null;
    return element("span", "", element("i", tone), `${label} `, element("b", "", value === null ? "–" : format(value)));
  });
  return index in xs ? [...entries, element("span", "", describe(index))] : entries;
}

/** @param {string} id @param {Chart} chart @param {Content[]} below */
export function draw(id, chart, ...below) {
  const { xs, domain, xTicks, yTicks, format, series, scale = (value) => value } = chart;
  const panel = byId(id);
  const width = panel.clientWidth;
  const left = 14 + LETTER_WIDTH * Math.max(...yTicks.map((tick) => format(tick).length));
  const [low, high] = [scale(yTicks[0]), scale(yTicks[yTicks.length - 1])];
  /** @param {number} at */
  const x = (at) => left + (width - RIGHT - left) * Math.max(0, (at - domain[0]) / (domain[1] - domain[0]));
  /** @param {number} value */
  const y = (value) => BOTTOM - (BOTTOM - TOP) * Math.max(0, (scale(value) - low) / (high - low));

  const lefts = xs.map(x);
  const cursor = svg("line", { class: "cursor", y1: TOP, y2: BOTTOM });
  const isBlank = series.every(({ values }) => values.every((value) => value === null));
  const picture = svg(
    "svg",
    { class: "chart", width: "100%", height: HEIGHT, role: "img", "aria-label": series.map((it) => it.label).join(", ") },
    ...yTicks.flatMap((tick) => [
      svg("line", { class: "grid", x1: left, x2: width - RIGHT, y1: y(tick), y2: y(tick) }),
      svg("text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, format(tick)),
    ]),
    ...xTicks.map(([at, label]) => {
      const middle = Math.min(x(at), width - (LETTER_WIDTH * label.length) / 2);
      return svg("text", { x: middle, y: HEIGHT - 4, "text-anchor": "middle" }, label);
    }),
    ...shapes(chart, lefts, y),
    svg("text", { x: (left + width) / 2, y: 62, "text-anchor": "middle" }, isBlank ? chart.blank : ""),
    cursor,
  );
  const values = element("div", "legend");
  const point = () => {
    const pointer = pointers.get(id);
    const distances = lefts.map((at) => Math.abs(at - (pointer ?? 0)));
    const index = pointer === undefined ? chart.usual : distances.indexOf(Math.min(...distances));
    cursor.setAttribute("transform", `translate(${(pointer !== undefined && lefts[index]) || -1})`);
    values.replaceChildren(...legend(chart, index));
  };
  panel.onpointermove = (event) => {
    pointers.set(id, event.clientX - panel.getBoundingClientRect().left);
    point();
  };
  panel.onpointerleave = () => {
    pointers.delete(id);
    point();
  };
  point();
  panel.replaceChildren(picture, values, ...below);
}
