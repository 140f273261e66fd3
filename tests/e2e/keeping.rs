//! Warming by query: an open with the flag that keeps all that is read.

use ringcache_protocol::{Open, Request};
use ringcache_testkit::{Hdfs, Server, random_bytes, wait_for};
use serde_json::json;

use crate::rules::serve_with;
use crate::site::{MIB, Site, assert_same};
use crate::wire::{Wire, target};

/// Reads a little of each of these pages, and closes the file.
fn touch(server: &Server, path: &str, flags: u32, pages: &[u64], content: &[u8]) {
    let mut wire = Wire::connect(server, 0).unwrap();
    let file = wire.open(Open::new(target(path), flags)).unwrap();
    for offset in pages.iter().map(|page| (page << 20) + 100) {
        assert_same(&wire.read(&file, offset, 50), &content[offset as usize..][..50]);
    }
    wire.ask(Request::Close(file.handle)).unwrap();
}

fn pages_on_disk(server: &Server) -> u64 {
    server.on_disks("pages")
}

#[test]
fn just_the_pages_that_are_read_go_to_disk_where_admission_would_refuse_them() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    let content = random_bytes(1, 12 * MIB);
    hdfs.write("/t/f", &content);
    let serve = site.serve_hdfs(&hdfs).set("--write-budget", "0");
    let server = serve.start();
    // Admission leaves these in memory.
    let mut wire = Wire::connect(&server, 0).unwrap();
    let file = wire.open(Open::new(target("/t/f"), 0)).unwrap();
    for page in [11, 9, 2] {
        wire.read(&file, page << 20, 1 << 20);
    }
    drop(wire);
    wait_for("three pages in memory", || {
        (server.status()["memory"]["cached_bytes"].as_u64() >= Some(3 << 20)).then_some(())
    });
    assert_eq!(pages_on_disk(&server), 0);

    touch(&server, "/t/f", Open::KEEP, &[0, 1, 4, 7, 9, 11], &content);
    wait_for("six pages on disk", || (pages_on_disk(&server) == 6).then_some(()));
    server.stop();
    let server = serve.start();
    touch(&server, "/t/f", 0, &[0, 1, 4, 7, 9, 11], &content);
    assert_eq!((server.origin_bytes(), pages_on_disk(&server)), (0, 6));
}

#[test]
fn deny_rules_and_quotas_still_hold() {
    let site = Site::new();
    let rules = json!({"deny": ["/denied"], "allow": ["/", {"prefix": "/small", "quota": "2MiB"}]});
    let serve = serve_with(&site, rules);
    let files = ["/denied/f", "/small/f"].map(|path| (path, site.file(path, 8 * MIB)));
    let server = serve.start();
    for (path, content) in &files {
        touch(&server, path, Open::KEEP, &[0, 1, 2, 3, 4, 5, 6, 7], content);
    }
    server.stop();
    assert!((1..=2).contains(&pages_on_disk(&serve.start())));
}
