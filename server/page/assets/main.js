// Polls the node, and draws what it says.

import { byId, empty, show } from "./dom.js";
import { SPANS, showCurve, showTraffic } from "./graphs.js";
import { showAdvice, showPanels } from "./panels.js";
import { showSummary, showUnreachable } from "./summary.js";

const POLL_MS = 2000;
const PATIENCE_MS = 20_000;

const adviseButton = /** @type {HTMLButtonElement} */ (byId("advise"));
/** Advice lists tables at the origin, so it is fetched once they are known, and then only on request. */
let isAdvised = false;
let redraw = () => {};
/** Fetched apart, so that a silent member does not hold up the page. @type {Survey | null} */
let survey = null;
let isSurveying = false;

/** Paths are relative, so that the page also works behind a proxy. @param {string} path */
async function get(path) {
  const response = await fetch(path, { headers: { accept: "application/json" }, signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Error((await response.text()) || response.statusText);
  return response.json();
}

async function advise() {
  adviseButton.disabled = true;
  try {
    showAdvice(await get("ui/advice"));
  } catch (error) {
    show("advice", empty(`No advice: ${/** @type {Error} */ (error).message}`));
  }
  adviseButton.disabled = false;
}

async function askMembers() {
  isSurveying = true;
  survey = await get("ui/nodes").catch(() => null);
  isSurveying = false;
}

async function refresh() {
  const span = SPANS.has(location.hash.slice(1)) ? location.hash.slice(1) : "5m";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = String(link.getAttribute("href") === `#${span}`);
  /** @type {[Status, boolean, Point[], Point[] | undefined]} */
  let answers;
  try {
    const longer = span === "5m" ? undefined : get(`ui/history/${span}`);
    answers = await Promise.all([get("./"), get("ui/is-admin"), get("ui/history/5m"), longer]);
  } catch (error) {
    document.body.classList.add("stale");
    return showUnreachable(/** @type {Error} */ (error).message);
  }
  const [status, isAdmin, recent, history = recent] = answers;
  document.body.classList.remove("stale");
  if (status.cluster && !isSurveying) askMembers();
  showSummary(status, survey, recent.at(-1));
  showPanels(status, survey, isAdmin);
  adviseButton.hidden = !isAdmin;
  redraw = () => {
    showTraffic(span, history);
    showCurve(status);
  };
  redraw();
  if (isAdmin && !isAdvised && status.shadow.read_bytes > 0) {
    isAdvised = true;
    advise();
  }
}

show("advice", empty("Advice follows the first reads."));
adviseButton.addEventListener("click", advise);
byId("all-tables").addEventListener("click", () => {
  byId("all-tables").ariaPressed = String(byId("all-tables").ariaPressed !== "true");
  refresh();
});
addEventListener("hashchange", refresh);
addEventListener("resize", () => redraw());
for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((resume) => setTimeout(resume, POLL_MS));
}
