// Building elements. Strings only ever become text nodes.

import { percent } from "./format.js";

/** @param {string} tag @param {string} classes @param {Content[]} children */
export function element(tag, classes, ...children) {
  const made = document.createElement(tag);
  made.className = classes;
  made.append(...children);
  return made;
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Replaces a panel's content, unless the reader is selecting text in it.
 * @param {string} id @param {Content[]} children
 */
export function show(id, ...children) {
  const [panel, selection] = [byId(id), getSelection()];
  if (selection?.type === "Range" && panel.contains(selection.anchorNode)) return;
  const { scrollTop, scrollLeft } = panel;
  panel.replaceChildren(...children);
  panel.scrollTo(scrollLeft, scrollTop);
}

/** A path or an id. @param {string} text */
export const name = (text) => element("span", "name", text);

/** @param {Content[]} children */
export const note = (...children) => element("p", "note", ...children);

/** @param {Content[]} children */
export const empty = (...children) => element("p", "empty", ...children);

/** @param {string} text */
export const code = (text) => element("code", "", text);

/** @param {string} tone @param {string} text */
export const pill = (tone, text) => element("span", `pill ${tone}`, text);

/** @param {number} share @param {string} tone @param {string} [label] */
export function bar(share, tone, label = percent(share)) {
  const filled = element("i", tone);
  filled.style.width = `${Math.min(100, 100 * share || 0)}%`;
  return element("span", "", label, element("span", "bar", filled));
}

/** @param {string[]} headings @param {Content[][]} rows */
export function table(headings, rows) {
  /** @type {(tag: string, cells: Content[]) => HTMLElement} */
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  const body = element("tbody", "", ...rows.map((cells) => row("td", cells)));
  return element("table", "", element("thead", "", row("th", headings)), body);
}
