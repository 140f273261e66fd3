//! Changing a node while it runs.

use std::fs;

use ringcache_testkit::{Server, wait_for};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::site::{MIB, Site, assert_same};

const PAGE: usize = 128 << 10;

fn configure(site: &Site, disks: &[(&str, &str)], rest: &str) {
    let disks: Vec<_> = disks.iter().map(|(name, size)| site.cache(name, size)).collect();
    fs::write(site.path("node.toml"), format!("cache = {disks:?}\n{rest}")).unwrap();
}

fn start(site: &Site) -> Server {
    let serve = site.serve().unset("--cache").set("--memory", "8MiB").set("--page-size", PAGE);
    serve.set("--config", site.path("node.toml").display()).start()
}

fn pages(server: &Server) -> Vec<u64> {
    let status = server.status();
    status["disks"].as_array().unwrap().iter().map(|it| it["pages"].as_u64().unwrap()).collect()
}

fn fetched_pages(server: &Server, path: &str, content: &[u8]) -> u64 {
    let before = server.origin_bytes();
    assert_same(&server.cat(path), content);
    (server.origin_bytes() - before) / PAGE as u64
}

#[test]
fn disks_that_are_added_grown_and_removed_cost_only_the_removed_pages() {
    let site = Site::new();
    let (first, second) = (site.file("/first", 16 * MIB), site.file("/second", 16 * MIB));
    configure(&site, &[("a", "32MiB")], "");
    let server = start(&site);
    server.warm("/first");

    configure(&site, &[("a", "64MiB"), ("b", "64MiB")], "");
    assert_eq!(server.run(&["reload"]).text(), "applied cache\n");
    assert_eq!(pages(&server), [0, 128]);
    assert_eq!(fetched_pages(&server, "/first", &first), 0);
    server.warm("/second");
    let on_b = pages(&server)[0];
    assert!((1..128).contains(&on_b) && site.path("b/ringcache.node").exists());

    configure(&site, &[("a/", "64MiB")], "");
    kill_process(Pid::from_raw(server.pid() as i32).unwrap(), Signal::HUP).unwrap();
    wait_for("the disk to go", || (pages(&server).len() == 1).then_some(()));
    assert_eq!(fetched_pages(&server, "/first", &first), 0);
    assert_eq!(fetched_pages(&server, "/second", &second), on_b);
    server.stop();
    assert_eq!(fetched_pages(&start(&site), "/first", &first), 0);
}

#[test]
fn a_disk_that_comes_back_has_not_missed_a_purge() {
    let site = Site::new();
    site.file("/secret", 4 * MIB);
    configure(&site, &[("a", "32MiB")], "");
    let server = start(&site);
    server.warm("/secret");
    configure(&site, &[("b", "32MiB")], "");
    server.run(&["reload"]).text();
    server.run(&["purge", "/secret"]).text();
    configure(&site, &[("a", "32MiB"), ("b", "32MiB")], "");
    server.run(&["reload"]).text();
    assert_eq!(pages(&server), [0, 0]);
}

#[test]
fn no_read_fails_while_disks_change() {
    let site = Site::new();
    let content = site.file("/f", 40 * MIB);
    configure(&site, &[("a", "32MiB")], "");
    let server = start(&site);
    std::thread::scope(|scope| {
        let changes = scope.spawn(|| {
            for round in 1..6 {
                let (size, other) = (format!("{}MiB", 32 + 2 * round), format!("b{}", round % 2));
                configure(&site, &[("a", &size), (&other, "32MiB")], "");
                server.run(&["reload"]).text();
                assert_same(&server.cat("/f"), &content);
            }
        });
        while !changes.is_finished() {
            assert_same(&server.cat("/f"), &content);
        }
    });
    assert_eq!(server.metric("ringcache_checksum_failures_total"), 0);
}

#[test]
fn a_bad_configuration_changes_nothing_and_a_setting_that_needs_a_restart_is_named() {
    let site = Site::new();
    configure(&site, &[("a", "32MiB")], "");
    let server = start(&site);
    for (disks, rest, cause) in [
        (&[("b", "32MiB")][..], "memroy = 1", "memroy"),
        (&[("b/typo", "32MiB"), ("b/other", "32MiB")], "", "parent"),
        (&[("b", "1MiB")], "", "cache size"),
        (&[("a", "100TiB"), ("b", "32MiB")], "", "space"),
    ] {
        configure(&site, disks, rest);
        server.run(&["reload"]).assert_fails(1, &["not reloaded", cause]);
        assert!(pages(&server).len() == 1 && !site.path("b").exists());
    }
    configure(
        &site,
        &[("a", "32MiB")],
        "max_connections = 9\nshadow-window = '1h'\nmemory = '1GiB'",
    );
    let expected = json!({"applied": ["max-connections"], "needs_restart": ["shadow-window"]});
    assert_eq!(server.run(&["reload", "--json"]).json(), expected);
}
