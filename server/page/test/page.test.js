// The status page of a real node, in Chromium: $CHROMIUM, or the one on the PATH.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { after, test } from "node:test";

import { chromium } from "playwright-core";

import { Node } from "./node.js";

/** Only turns a hang into a failure. */
const PATIENCE_MS = 120_000;
const MARKUP = `<img src=x onerror=alert(1)>&amp;"${"long".repeat(40)}`;

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execSync("command -v chromium", { encoding: "utf8" }).trim(),
  args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
after(() => browser.close());

/** `complaints` collects errors, and requests that go anywhere but to the node. */
async function open(t, node, options = {}) {
  const page = await browser.newPage(options);
  t.after(() => page.close());
  const complaints = [];
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("pageerror", (error) => complaints.push(error));
  page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
  page.on("request", (request) => request.url().startsWith(node.url) || complaints.push(request.url()));
  await page.goto(node.url);
  const shows = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
  return { page, complaints, shows };
}

/** Fetches 4 MiB of a table once, and serves it three times. */
async function readThrice(node, table, ...flags) {
  await node.write(`origin/${table}/part-0`, Buffer.alloc(4 << 20, "x"));
  await node.run("warm", "/", ...flags);
  for (let pass = 0; pass < 3; pass++) await node.run("cat", `/${table}/part-0`, ...flags);
}

test("an idle node says so, and its page fills as it serves", async (t) => {
  const node = await Node.create(t);
  await node.start("--node-id", MARKUP);
  assert.equal((await (await fetch(node.url)).json()).node_id, MARKUP, "programs still get JSON");
  const { page, complaints, shows } = await open(t, node);
  await shows("#findings", "Nothing has been read yet");
  await shows("#throughput", "No reads in this span");
  assert.doesNotMatch(await page.innerText("body"), /NaN|undefined|null|Infinity/);

  await readThrice(node, `sales.db/${MARKUP}`);
  await shows("#tiles > div", /Kept off the origin\s*8 MiB\s*12 MiB served, 4 MiB fetched/);
  await shows("#tiles > div", /Hit rate\s*100%/);
  await shows("#tiles > div", /Read latency, p99\s*[\d.]+ [µm]?s/);
  await shows("#disks", /4 MiB of/);
  await shows("#memory tr", /^1 MiB[1-9]/);
  await shows("#tables", MARKUP);
  await page.click("#advise");
  await shows("#advice td", MARKUP);
  assert.equal(await page.locator("main img, h1 img").count(), 0, "names stay text");
  assert.equal(await page.locator("#curve circle").count(), 6);
  assert.doesNotMatch(await page.content(), /NaN|undefined|null|Infinity/);
  assert.deepEqual(complaints, []);

  const late = await open(t, node, { viewport: { width: 360, height: 700 } });
  for (const span of ["5 min", "1 hour", "24 hours"]) {
    await late.page.click(`text=${span}`);
    await late.shows("nav [aria-current=true]", span);
    for (const graph of ["#throughput polygon", "#hit-rate polyline", "#latency polyline"]) {
      await late.page.locator(graph).first().waitFor({ state: "attached" });
    }
  }
  assert.equal(await late.page.evaluate(() => document.documentElement.scrollWidth), 360);
  assert.deepEqual(late.complaints, []);
});

test("it shows what is wrong, and outlasts its node", async (t) => {
  const node = await Node.create(t);
  await node.write("rules.json", "{}");
  await node.start("--rules", "rules.json");
  const { shows } = await open(t, node);
  await shows("#rules", "rules.json");
  await node.write("rules.json", "{");
  await shows("#findings", "The last good rules are still active");
  await shows("#health", "problem");

  await node.kill();
  await shows("#health", "unreachable");
  await node.start("--node-id", "back again");
  await shows("body:not(.stale) h1", "back again");
});

test("only an admin sees the names of tables", async (t) => {
  const node = await Node.create(t);
  const token = await node.run("token", "ops", "--admin", "--acts-for", "*", "--read", "/", "--credentials", "users.toml");
  await node.write("token", token);
  await node.start("--credentials", "users.toml");
  await readThrice(node, "salaries", "--token-file", "token");

  const { page, shows } = await open(t, node, { httpCredentials: { username: "ops", password: token.trim() } });
  await shows("#tiles", "12 MiB served");
  await shows("#tables", "Only admins");
  assert.doesNotMatch(await page.content(), /salaries/);
  assert.equal((await fetch(`${node.url}ui/advice`)).status, 403);

  await page.click("#tables a");
  await shows("#tables", "salaries");
  await shows("#advice", "salaries");

  await node.write("users.toml", "[[");
  await shows("#findings", "The credentials file is unusable");
});

test("it covers every member and every table", async (t) => {
  const nodes = [await Node.create(t), await Node.create(t)];
  // On addresses of their own, where nothing else listens.
  const addresses = nodes.map((_, at) => `127.${1 + (process.pid % 250)}.77.${at + 1}:17460`);
  for (const [at, node] of nodes.entries()) {
    [node.listen, node.origin] = [addresses[at], nodes[0].directory];
    await node.start("--node-id", `n${at}`, "--cluster", addresses.join(","));
  }
  for (let table = 0; table < 120; table++) await nodes[0].write(`origin/w.db/t${table}/f`, "x");
  await nodes[1].run("warm", "/", "--direct");

  const { page, complaints, shows } = await open(t, nodes[0]);
  await shows("#tables", "Over 2 of 2 nodes");
  await shows("#members tr", /^n1.*serving120 B of/);
  await page.click("text=Show all 120");
  await page.locator("#tables tbody tr").nth(119).waitFor({ state: "attached" });
  assert.doesNotMatch(await page.content(), /NaN|undefined|null|Infinity/);
  assert.deepEqual(complaints, []);
});
