// The panels that are tables.

import { bar, byId, code, element, empty, name, note, pill, show, table } from "./dom.js";
import { count, counted, duration, percent, size, sum } from "./format.js";

/** At first. Thousands of rows are slow to redraw. */
const TABLES_SHOWN = 100;
/** The allocator cuts smaller runs from segments of this size. */
const SMALLEST_TIER_BYTES = 128 * 1024;

/** In a cluster, summed over its members. @param {Status} status @param {Survey | null} survey */
function tables(status, survey) {
  const { tables } = survey?.totals ?? status;
  const button = byId("all-tables");
  const showsAll = button.ariaPressed === "true";
  button.hidden = tables.length <= TABLES_SHOWN;
  button.textContent = showsAll ? `Show the first ${TABLES_SHOWN}` : `Show all ${count(tables.length)}`;
  const counting = survey?.nodes.filter((node) => node.totals && !node.hides_tables).length;
  const needsToken = survey?.nodes.some((node) => node.hides_tables) ? [" For the others, give this node an admin's ", code("--token-file"), "."] : [];
  const scope = survey ? note(`Over ${counting} of ${counted(status.cluster?.members.length ?? 0, "node")}.`, ...needsToken) : "";
  if (tables.length === 0) return [scope, empty("Tables appear here as they are read.")];
  const rows = tables.slice(0, showsAll ? undefined : TABLES_SHOWN).map(({ location, hit_bytes, miss_bytes, passed_bytes, saved_bytes, disk_bytes, shadow }) => {
    const read = hit_bytes + miss_bytes + passed_bytes;
    const sizes = [saved_bytes, passed_bytes, disk_bytes, shadow.working_set_bytes].map(size);
    return [name(location), size(read), bar(hit_bytes / read, "memory"), ...sizes];
  });
  return [
    scope,
    table(["Location", "Read", "Hit rate", "Kept off the origin", "Passed through", "On disk", "Working set"], rows),
    note(code("ringcache why LOCATION"), " tells where a table's misses went."),
  ];
}

/** @param {Status} status */
function rules({ rules: { source, summary, quotas } }) {
  if (!source) return [empty("No rule set: all that is read again may be cached. ", code("--rules"), " narrows that.")];
  const rows = quotas.map((it) => [name(it.prefix), size(it.quota_bytes), bar(it.used_bytes / it.quota_bytes, "disk")]);
  return [name(source), note(summary), rows.length > 0 ? table(["Quota on", "Size", "Used"], rows) : ""];
}

/** @param {Status} status */
function disks({ disks, disk_written_bytes, checksum_failures }) {
  const rows = disks.map(({ directory, healthy, used_bytes, capacity_bytes, pages, errors }) => [
    name(directory),
    healthy ? pill("good", "serving") : pill("bad", "out"),
    bar(used_bytes / capacity_bytes, "disk", `${size(used_bytes)} of ${size(capacity_bytes)}`),
    count(pages),
    count(errors),
  ]);
  return [
    table(["Directory", "State", "Used", "Pages", "Errors"], rows),
    note(`Written: ${size(disk_written_bytes)}. Failed checksums: ${count(checksum_failures)}.`),
  ];
}

/** @param {Status} status */
function memory({ segments, memory: { arena_bytes, used_bytes, cached_bytes, index_bytes } }) {
  const runs = segments.filter(({ bytes }) => bytes < SMALLEST_TIER_BYTES);
  const tiers = segments.slice(runs.length).map((tier) => ({ label: size(tier.bytes), sizes: [tier] }));
  const rows = [{ label: "Small runs", sizes: runs }, ...tiers].map(({ label, sizes }) => {
    let [inUse, free, bytes] = [0, 0, 0];
    for (const it of sizes) [inUse, free, bytes] = [inUse + it.in_use, free + it.free, bytes + it.in_use * it.bytes];
    return [label, count(inUse), count(free), bar(bytes / arena_bytes, "memory", size(bytes))];
  });
  const [arena, used, cached, index] = [arena_bytes, used_bytes, cached_bytes, index_bytes].map(size);
  return [
    table(["Tier", "In use", "Free", "Of the arena"], rows),
    note(`${used} of ${arena} in use, ${cached} of it for hot pages. The index takes ${index} more.`),
  ];
}

/** @param {Status} status */
function origins({ origins, tailers }) {
  const rows = origins.map((origin) => {
    const tailer = tailers.find((it) => it.origin === origin);
    if (!tailer) return [name(origin), pill("plain", "no tailer")];
    const lag = tailer.lag_seconds === null ? "not current" : `${duration(tailer.lag_seconds)} behind`;
    return [name(origin), pill(tailer.current ? "good" : "warn", lag)];
  });
  return [table(["Origin", "Tailer"], rows)];
}

/** @param {Totals | null | undefined} totals @returns {Content[]} */
function figures(totals) {
  if (!totals) return ["–", "–", "–", "–"];
  const { read_bytes, used_bytes, capacity_bytes, origin_bytes } = totals;
  const served = sum(Object.values(read_bytes));
  const used = bar(used_bytes / capacity_bytes, "disk", `${size(used_bytes)} of ${size(capacity_bytes)}`);
  return [used, size(served), bar(1 - read_bytes.origin / served, "memory"), size(origin_bytes)];
}

/** @param {Status} status @param {Survey | null} survey */
function members({ cluster, node_id }, survey) {
  if (!cluster) return [empty("This node stands alone. ", code("--cluster"), " joins it to others.")];
  const rows = cluster.members.map(({ id, address, up, state }) => [
    element("span", "", name(id), element("div", "note", address, id === node_id ? " (this node)" : "")),
    up || state === "drained" ? pill(state === "serving" ? "good" : "plain", state) : pill("bad", "down"),
    ...figures(survey?.nodes.find((node) => node.id === id)?.totals),
  ]);
  return [table(["Member", "State", "Used", "Served", "Hit rate", "Fetched"], [["All", "", ...figures(survey?.totals)], ...rows])];
}

/** @param {Status} status */
function signIn({ credentials }) {
  if (!credentials) return empty("Only root and the server's own user see paths, on its host.");
  const link = element("a", "", "Sign in");
  link.setAttribute("href", "login");
  return empty("Only admins see paths. ", link, " with a token as the password.");
}

/** @param {Status} status @param {Survey | null} survey @param {boolean} isAdmin */
export function showPanels(status, survey, isAdmin) {
  for (const [id, panel] of Object.entries({ disks, memory, origins, members })) show(id, ...panel(status, survey));
  for (const [id, panel] of Object.entries({ tables, rules })) show(id, ...(isAdmin ? panel(status, survey) : [signIn(status)]));
  if (!isAdmin) show("advice", signIn(status));
}

/** @param {Advice} advice */
export function showAdvice({ tables, predicted_hit_rate, capacity_bytes, rules }) {
  if (tables.length === 0) return show("advice", empty("Advice follows the first reads."));
  const rows = tables.map((it) => {
    const chosen = it.verdict === "cache";
    const plan = [
      it.partitions === null ? "all" : `newest ${it.partitions}`,
      size(it.cached_bytes),
      bar(it.predicted_hit_bytes / it.read_bytes, "disk"),
    ];
    const verdict = pill(chosen ? "good" : "plain", it.verdict.replaceAll("_", " "));
    return [name(it.location), verdict, ...plan.map((cell) => (chosen ? cell : "–"))];
  });
  const prediction = `Predicted hit rate with these rules: ${percent(predicted_hit_rate)} in ${size(capacity_bytes)}. `;
  show(
    "advice",
    table(["Table", "Verdict", "Partitions", "Room", "Would hit"], rows),
    element(
      "details",
      "",
      element("summary", "note", prediction, code("ringcache advise"), " writes them."),
      element("pre", "", JSON.stringify(rules, null, 2)),
    ),
  );
}
