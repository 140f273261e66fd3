// What the four charts show.

import { draw } from "./chart.js";
import { note } from "./dom.js";
import { clock, count, duration, percent, rate, size, sum } from "./format.js";

/** Each span's length, and the distance between the labels on its axis, in minutes. */
export const SPANS = new Map([
  ["5m", [5, 1]],
  ["1h", [60, 15]],
  ["24h", [1440, 360]],
]);
/** With fewer, a prediction means little. */
export const ENOUGH_SAMPLES = 300;
const SOURCES = ["memory", "disk", "l2", "origin"];
const SHARES = [0, 0.25, 0.5, 0.75, 1];
const MINUTE_MS = 60_000;

/** @param {Point} point */
const hitRate = ({ served }) => (sum(served) > 0 ? 1 - served[3] / sum(served) : null);

/** @param {string} span @param {Point[]} points */
function timeAxis(span, points) {
  const [length, step] = (SPANS.get(span) ?? []).map((minutes) => minutes * MINUTE_MS);
  const end = points.at(-1)?.unix_ms ?? Date.now();
  const zone = new Date(end).getTimezoneOffset() * MINUTE_MS;
  /** @type {[number, string][]} */
  const xTicks = [];
  for (let at = end - ((end - zone) % step); at > end - length; at -= step) xTicks.push([at, clock(at, "short")]);
  return {
    xs: points.map((point) => point.unix_ms),
    domain: /** @type {[number, number]} */ ([end - length, end]),
    xTicks,
    describe: (/** @type {number} */ index) => `at ${clock(points[index].unix_ms, "medium")}`,
    usual: points.length - 1,
    blank: "No reads in this span",
  };
}

/** Four equal steps of a round number of bytes. @param {number} most */
function byteTicks(most) {
  const unit = 1024 ** Math.floor(Math.log2(Math.max(most / 4, 1024)) / 10);
  const steps = [1, 2, 3, 5, 10, 15, 25, 50, 75, 100, 150, 256, 512, 1024];
  const step = steps.find((candidate) => 4 * candidate * unit >= most) ?? 1024;
  return SHARES.map((share) => share * 4 * step * unit);
}

/** Powers of ten around the values. @param {number[]} seconds */
function decadeTicks(seconds) {
  const low = Math.floor(Math.log10(Math.min(1e-4, ...seconds)));
  const high = Math.ceil(Math.log10(Math.max(1e-2, ...seconds)));
  return Array.from({ length: high - low + 1 }, (_, index) => Number(`1e${low + index}`));
}

/** @param {string} span @param {Point[]} history */
export function showTraffic(span, history) {
  // The first point also marks where its interval starts, so that even one has a width.
  const starts = history.slice(0, 1).map((first) => ({ ...first, unix_ms: first.unix_ms - 1000 * first.seconds }));
  const points = [...starts, ...history];
  const axis = timeAxis(span, points);
  const most = Math.max(0, ...points.map((point) => sum(point.served)));
  const sources = SOURCES.map((source, index) => ({
    label: source === "l2" ? "L2" : source,
    tone: source,
    values: points.map((point) => (most > 0 ? point.served[index] : null)),
  }));
  draw("throughput", {
    ...axis,
    look: "stacked",
    series: sources.filter(({ tone, values }) => tone !== "l2" || values.some(Boolean)),
    yTicks: byteTicks(most),
    format: rate,
  });

  const hits = { label: "not from the origin", tone: "memory", values: points.map(hitRate) };
  draw("hit-rate", { ...axis, look: "filled", series: [hits], yTicks: SHARES, format: percent });

  const series = [
    { label: "read p50", tone: "memory", values: points.map((point) => point.reads?.p50_seconds ?? null) },
    { label: "read p99", tone: "disk", values: points.map((point) => point.reads?.p99_seconds ?? null) },
    { label: "open p99", tone: "l2", values: points.map((point) => point.opens?.p99_seconds ?? null) },
  ];
  const yTicks = decadeTicks(series.flatMap(({ values }) => values.filter((value) => value !== null)));
  draw("latency", { ...axis, look: "lines", series, yTicks, scale: Math.log10, format: duration });
}

/** The predictions are for 1/4, 1/2, 1, 2, 4 and 8 times the capacity. @param {Status} status */
export function showCurve({ shadow, shadow_window_seconds }) {
  const { predictions, samples, read_bytes, working_set_bytes } = shadow;
  const values = predictions.map((at) => (read_bytes > 0 ? at.byte_hit_rate : null));
  const caveat = samples < ENOUGH_SAMPLES ? ` This rests on only ${count(samples)} samples.` : "";
  draw(
    "curve",
    {
      xs: predictions.map((_, index) => index),
      domain: [0, predictions.length - 1],
      xTicks: ["¼", "½", "now", "2×", "4×", "8×"].map((label, index) => [index, label]),
      yTicks: SHARES,
      format: percent,
      series: [{ label: "predicted", tone: "disk", values }],
      look: "dotted",
      describe: (index) => `with ${size(predictions[index].capacity_bytes)}`,
      usual: 2,
      blank: "No reads to predict from",
    },
    note(`Distinct data read within ${duration(shadow_window_seconds)}: ${size(working_set_bytes)}.`, read_bytes > 0 ? caveat : ""),
  );
}
