//! Real faults under a real server: every read gives the right bytes.

mod changes;
mod crashes;
mod damage;
mod disks;
mod hosts;
mod network;

use std::fs::File;
use std::path::Path;

use ringcache_engine::VOLUME_FILE;
use ringcache_testkit::{Serve, Server, wait_for};

use crate::site::{Site, assert_same};

const PAGE: usize = 128 << 10;
const CHECKSUM_FAILURES: &str = "ringcache_checksum_failures_total";

/// The smallest of everything, so that little data fills it. A busy machine is no slow disk.
fn small(site: &Site) -> Serve {
    site.serve()
        .set("--cache", site.cache("cache", "32MiB"))
        .set("--page-size", "128KiB")
        .set("--memory", "8MiB")
}

/// A new server with `path` on disk, and nothing in memory.
fn with_on_disk(serve: &Serve, path: &str) -> Server {
    let server = serve.start();
    server.warm(path);
    server.stop();
    serve.start()
}

/// Checks the file's bytes, and returns how many the origin was asked for.
#[track_caller]
fn fetched_for(server: &Server, path: &str, content: &[u8]) -> usize {
    let before = server.origin_bytes();
    assert_same(&server.cat(path), content);
    (server.origin_bytes() - before) as usize
}

#[track_caller]
fn assert_logged(server: &Server, words: &str) {
    assert!(server.log().contains(words), "no {words:?} in the log");
}

fn pages_on(server: &Server, disk: usize) -> usize {
    server.status()["disks"][disk]["pages"].as_u64().unwrap() as usize
}

#[track_caller]
fn wait_for_health(server: &Server, disk: usize, healthy: bool) {
    let reached = || (server.status()["disks"][disk]["healthy"] == healthy).then_some(());
    wait_for(if healthy { "the disk to come back" } else { "the disk to go offline" }, reached);
}

fn volume_in(directory: &Path) -> File {
    File::options().read(true).write(true).open(directory.join(VOLUME_FILE)).unwrap()
}
