// Numbers as people read them.

/** About three digits. @param {number} value */
const short = (value) => String(Number(value.toFixed(Math.abs(value) >= 100 ? 0 : Math.abs(value) >= 10 ? 1 : 2)));

/** @param {number} bytes */
export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  const power = Math.floor(Math.log2(Math.max(Math.abs(bytes), 1)) / 10);
  return `${short(bytes / 1024 ** power)} ${units[power]}`;
}

/** @param {number} bytes */
export const rate = (bytes) => `${size(bytes)}/s`;

/** A dash for 0 out of 0. @param {number} share */
export const percent = (share) => (Number.isFinite(share) ? `${Number((100 * share).toFixed(1))}%` : "–");

/** @param {number} value */
export const count = (value) => Math.round(value).toLocaleString("en");

/** @param {number} value @param {string} noun */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1e-3) return `${short(seconds * 1e6)} µs`;
  if (seconds < 1) return `${short(seconds * 1e3)} ms`;
  if (seconds < 120) return `${short(seconds)} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

/** @param {number} unixMs @param {"short" | "medium"} timeStyle */
export const clock = (unixMs, timeStyle) => new Date(unixMs).toLocaleTimeString("en-GB", { timeStyle });

/** @param {number[]} values */
export const sum = (values) => values.reduce((total, value) => total + value, 0);
