// The top of the page: is the node well, and does it earn its keep?

import { byId, code, element, pill, show } from "./dom.js";
import { count, counted, duration, percent, rate, size, sum } from "./format.js";
import { ENOUGH_SAMPLES } from "./graphs.js";

/** @typedef {["bad" | "warn" | "plain", ...Content[]]} Finding */

/** A gain in hit rate that is worth a remark. */
const WORTH_SAYING = 0.1;

/** @param {Status} status @returns {Generator<Finding>} */
function* faults({ disks, rules, tailers, checksum_failures, io, cluster, credentials }) {
  if (credentials?.problem) {
    const effect = credentials.expired ? "grants nothing" : "is about to grant nothing";
    yield ["bad", `The credentials file is unusable, and ${effect}: ${credentials.problem}`];
  }
  for (const { directory, healthy, problem, direct_io } of disks) {
    if (!healthy) yield ["bad", `The disk ${directory} is out: ${problem}. Its reads go to the origin.`];
    else if (!direct_io) yield ["warn", `${directory} has no O_DIRECT, so reads cost more. Use ext4 or XFS.`];
  }
  if (checksum_failures > 0) {
    yield ["warn", `${counted(checksum_failures, "read")} failed verification. Readers got right bytes; check the disks.`];
  }
  if (rules.problem) yield ["warn", `The last good rules are still active: ${rules.problem}`];
  for (const { origin } of tailers.filter((tailer) => !tailer.current)) {
    yield ["warn", `No tailer is current for ${origin}, so each open asks the NameNode.`];
  }
  if (cluster?.problem) yield ["warn", `In the cluster, ${cluster.problem}`];
  const down = cluster?.members.filter(({ up, state }) => !up && state !== "drained") ?? [];
  if (down.length > 0) yield ["warn", `Down: ${down.map(({ id }) => id).join(", ")}. Other members take those reads.`];
  if (io !== "io_uring") yield ["warn", "A slower thread pool stands in for io_uring. See ", code("ringcache doctor"), "."];
}

/** @param {Status} status @returns {Generator<Finding>} */
function* hints({ read_bytes, shadow, rules, unidentified }) {
  if (unidentified.refusals > 0) {
    const whose = unidentified.users.slice(0, 3).map(({ user }) => ` ${user},`).join("");
    yield ["plain", `Some readers could not be identified, and read from the origin:${whose} see `, code("ringcache status"), "."];
  }
  if (sum(Object.values(read_bytes)) + shadow.read_bytes === 0) {
    yield ["plain", "Nothing has been read yet. Point an engine at this node, or run ", code("ringcache cat PATH"), " twice."];
  }
  if (rules.mode === "observe" || rules.mode === "off") {
    yield ["plain", `The rules' mode is “${rules.mode}”, so nothing is cached.`];
  }
  const [, , now, ...larger] = shadow.samples < ENOUGH_SAMPLES ? [] : shadow.predictions;
  const better = larger.find((at) => at.byte_hit_rate - now.byte_hit_rate >= WORTH_SAYING);
  if (better) {
    const [from, to] = [now, better].map((at) => `${percent(at.byte_hit_rate)} at ${size(at.capacity_bytes)}`);
    yield ["plain", `A larger cache would help: the predicted hit rate goes from ${from} to ${to}.`];
  } else if (now && now.byte_hit_rate < WORTH_SAYING) {
    yield ["plain", "Little has been read twice so far, so a larger cache would not help."];
  }
}

/** @param {Finding[]} findings */
function showFindings(findings) {
  show("findings", ...findings.map(([tone, ...text]) => element("li", tone, ...text)));
}

/** @param {string} title @param {string} figure @param {string} detail */
function tile(title, figure, detail) {
  return element("div", "", element("dt", "", title), element("dd", "figure", figure), element("dd", "note", detail));
}

/** @param {Status} status @param {Point | undefined} latest */
function showTiles({ read_bytes, origin_bytes, read_latency, disks, connections }, latest) {
  const served = sum(Object.values(read_bytes));
  const serving = disks.filter((disk) => disk.healthy);
  const [used, capacity] = [sum(serving.map((it) => it.used_bytes)), sum(serving.map((it) => it.capacity_bytes))];
  const [memory, disk] = [read_bytes.memory, read_bytes.disk].map((bytes) => percent(bytes / served));
  show(
    "tiles",
    tile("Kept off the origin", size(Math.max(0, served - origin_bytes)), `${size(served)} served, ${size(origin_bytes)} fetched`),
    tile("Hit rate", percent(1 - read_bytes.origin / served), served > 0 ? `${memory} memory, ${disk} disk` : "no reads yet"),
    tile("Throughput", rate(sum(latest?.served ?? [])), counted(connections, "connection")),
    read_latency
      ? tile("Read latency, p99", duration(read_latency.p99_seconds), `p50 ${duration(read_latency.p50_seconds)}, ${count(read_latency.per_second)} reads/s`)
      : tile("Read latency, p99", "–", "no reads in the last minute"),
    tile("On disk", size(used), `of ${size(capacity)} on ${counted(serving.length, "disk")}`),
  );
}

/** @param {Status} status @param {Survey | null} survey @param {Point | undefined} latest */
export function showSummary(status, survey, latest) {
  const { node_id, version, io, cores, uptime_seconds } = status;
  const found = [...faults(status)];
  for (const { id, problems } of survey?.nodes.filter((node) => node.id !== node_id) ?? []) {
    for (const problem of problems) found.push(["warn", `Member ${id}: ${problem}`]);
  }
  const worst = found.some(([tone]) => tone === "bad") ? "bad" : "warn";
  document.title = `${node_id} · ringcache`;
  show("node", node_id);
  show("about", `version ${version} · ${io} on ${counted(cores, "core")} · up ${duration(Math.max(1, uptime_seconds))}`);
  showHealth(found.length > 0 ? pill(worst, counted(found.length, "problem")) : pill("good", "healthy"));
  showFindings([...found, ...hints(status)]);
  showTiles(status, latest);
}

/** @param {unknown} cause */
export function showUnreachable(cause) {
  showHealth(pill("bad", "unreachable"));
  showFindings([["bad", `The node does not answer (${cause}). These are its last figures; the page keeps trying.`]]);
}

/** A screen reader announces every change here. @param {HTMLElement} health */
function showHealth(health) {
  if (byId("health").textContent !== health.textContent) show("health", health);
}
