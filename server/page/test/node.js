// A real node on free loopback ports, with a directory as its origin.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";

const PROGRAM = process.env.RINGCACHE_BINARY ?? join(import.meta.dirname, "../../../target/debug/ringcache");

export class Node {
  /** It is ended and deleted after the test. */
  static async create(test) {
    const node = new Node();
    node.directory = await mkdtemp(join(tmpdir(), "ringcache-page-"));
    await mkdir(join(node.directory, "origin"));
    test.after(async () => {
      await node.kill();
      await rm(node.directory, { recursive: true });
    });
    return node;
  }

  async write(path, content) {
    await mkdir(dirname(join(this.directory, path)), { recursive: true });
    await writeFile(join(this.directory, path), content);
  }

  async start(...flags) {
    const usual = ["--cache", "cache:64MiB", "--memory", "64MiB"];
    const ports = ["--listen", this.listen ?? "127.0.0.1:0", "--http", this.http ?? "127.0.0.1:0"];
    this.process = spawn(PROGRAM, ["serve", "--origin", join(this.origin ?? this.directory, "origin"), ...usual, ...ports, ...flags], {
      cwd: this.directory,
      env: { RUST_LOG: "error" },
      stdio: ["ignore", "pipe", "inherit"],
    });
    this.ended = once(this.process, "exit");
    for await (const line of createInterface(this.process.stdout)) {
      this.address = line.match(/^listening on (.*)/)?.[1] ?? this.address;
      if (line.startsWith("http on ")) {
        this.http = line.slice("http on ".length);
        this.url = `http://${this.http}/`;
        return;
      }
    }
    throw new Error("the node did not start");
  }

  async kill() {
    this.process?.kill("SIGKILL");
    await this.ended;
  }

  /** Runs a command, and returns what it printed. */
  async run(...args) {
    const options = { cwd: this.directory, env: { RINGCACHE_SERVER: this.address }, maxBuffer: 1 << 26 };
    return (await promisify(execFile)(PROGRAM, args, options)).stdout;
  }
}
