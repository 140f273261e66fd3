//! `ringcache why`: each cause of a miss is brought about, and must be named with its bytes.

use std::fs;

use ringcache_protocol::Request;
use ringcache_protocol::why::{FEATURE_WHY, Missed};
use ringcache_testkit::{FileOptions, Hdfs, Server, random_bytes, wait_for};
use serde_json::{Value, json};

use crate::rules::{fares, serve_with};
use crate::site::{MIB, Site};
use crate::wire::{Wire, target};

pub fn why(server: &Server, path: &str) -> Value {
    server.run(&["why", path, "--json"]).json()
}

/// Each cause's bytes, with its detail if it has one.
pub fn causes(figures: &Value) -> Value {
    let named = figures["causes"].as_array().unwrap().iter().map(|it| {
        let name = format!("{} {}", it["cause"].as_str().unwrap(), it["detail"].as_str().unwrap());
        (name.trim().to_owned(), it["bytes"].clone())
    });
    Value::Object(named.collect())
}

#[track_caller]
fn assert_says(server: &Server, path: &str, words: &[&str]) {
    let text = server.run(&["why", path]).text();
    assert!(words.iter().all(|it| text.contains(it)), "{words:?} are not all in:\n{text}");
}

#[test]
fn first_reads_changes_and_purges_are_told_apart_by_partition() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    let file = |day: u32| format!("/w.db/t/dt={day}/f");
    (1..=4).for_each(|day| hdfs.write(&file(day), &random_bytes(day.into(), 2 * MIB)));
    let server = site.serve_hdfs(&hdfs).start();
    assert_says(&server, "/w.db/t", &["0 B of 8.0 MiB", "No read of it has reached a node"]);
    for day in [1, 1, 2] {
        server.cat(&file(day));
    }
    server.warm(&file(3));
    server.run(&["purge", "/w.db/t/dt=3"]).text();
    server.cat_range(&file(3), 0, 1 << 20);
    hdfs.write(&file(2), &random_bytes(9, 2 * MIB));
    // What is cached of it is the old version, which counts for nothing.
    assert_eq!(why(&server, &file(2))["cached_bytes"], 0);
    server.cat(&file(2));

    let report = wait_for("the pages to be kept", || {
        Some(why(&server, "/w.db/t")).filter(|it| it["cached_bytes"] == 5 * MIB)
    });
    let row = |it: &Value| {
        json!([it["partition"], it["size_bytes"], it["cached_bytes"], it["hit_bytes"], causes(it)])
    };
    assert_eq!(
        Vec::from_iter(report["partitions"].as_array().unwrap().iter().map(row)),
        [
            json!(["dt=1", 2 * MIB, 2 * MIB, 2 * MIB, {"first_read": 2 * MIB}]),
            json!(["dt=2", 2 * MIB, 2 * MIB, 0, {"first_read": 2 * MIB, "changed": 2 * MIB}]),
            json!(["dt=3", 2 * MIB, MIB, 0, {"purged": MIB}]),
            json!(["dt=4", 2 * MIB, 0, 0, {}]),
        ]
    );
    assert_eq!(report["missed_bytes"], 7 * MIB);
    let by_uri = why(&server, &format!("{}/w.db/t/", hdfs.uri()));
    assert_eq!(by_uri["partitions"], report["partitions"]);
    assert_eq!(why(&server, "w.t")["partitions"], report["partitions"]);
    assert_eq!(why(&server, "/w.db/t/dt=[12]")["missed_bytes"], 6 * MIB);
    assert_says(&server, "/w.db/t", &["(57.1%) first read", "changed", "purged", "ringcache warm"]);
    server.run(&["why", "/w.db/typo"]).assert_fails(1, &["/w.db/typo"]);
    assert_ne!(server.run(&["why", ""]).code, Some(0));

    let held_open = FileOptions { hold_open: true, ..Default::default() };
    hdfs.write_with("/w.db/log/f", &random_bytes(5, 1000), held_open);
    server.cat("/w.db/log/f");
    assert_eq!(causes(&why(&server, "/w.db/log")), json!({"being_written": 1000}));
    assert_says(&server, "/w.db/log", &["being written", "close or roll"]);
}

#[test]
fn the_rule_that_refused_a_read_is_named() {
    let site = Site::new();
    let mut rules = fares(1);
    rules["deny"] = json!(["/denied"]);
    rules["allow"] =
        json!([{"prefix": "/brief", "ttl": "2s"}, {"prefix": "/small", "quota": "1MiB"}]);
    let old = "/w/trips.db/fares/dt=1/f";
    for path in ["/denied/f", "/unlisted/f", "/brief/f", old, "/w/trips.db/fares/dt=2/f"] {
        site.file(path, 1000);
    }
    // A sweep that misses a page on its way to the disk lets one more in.
    site.file("/small/f", 12 * MIB);
    let server = serve_with(&site, rules).start();
    for (folder, file, rule) in [
        ("/denied", "/denied/f", "deny /denied"),
        ("/unlisted", "/unlisted/f", "no allowed prefix or table covers it"),
        ("/w/trips.db/fares", old, "table trips.fares at /w/trips.db/fares, newest 1 partitions"),
    ] {
        server.cat(file);
        let largest = &why(&server, folder)["causes"][0];
        assert_eq!((&largest["cause"], &largest["bytes"]), (&json!("rule"), &json!(1000)));
        assert_says(&server, folder, &["refused by the rules", rule, "Allow it in the rules"]);
    }
    (0..3).for_each(|_| drop(server.cat("/small/f")));
    assert_says(&server, "/small", &["over its quota", "allow /small, quota", "Raise that rule's"]);
    wait_for("a read past the TTL", || {
        server.cat("/brief/f");
        (why(&server, "/brief")["missed_bytes"] == 2000).then_some(())
    });
    assert_says(&server, "/brief", &["(50.0%) expired", "allow /brief, ttl 2s"]);
}

#[test]
fn a_page_that_was_evicted_is_told_from_one_that_was_never_admitted() {
    let site = Site::new();
    site.file("/old/f", 2 * MIB);
    (0..12).for_each(|number| drop(site.file(&format!("/new/{number}"), 8 * MIB)));
    let serve = site.serve().set("--cache", site.cache("cache", "64MiB")).set("--memory", "32MiB");
    let server = serve.start();
    server.warm("/old");
    server.stop();
    // It knows of the pages from before the restart once it has served them.
    let server = serve.start();
    server.cat("/old/f");
    wait_for("the eviction", || {
        (0..12).for_each(|number| drop(server.run(&["warm", &format!("/new/{number}")])));
        (why(&server, "/old")["cached_bytes"] == 0).then_some(())
    });
    server.cat("/old/f");
    assert_eq!(causes(&why(&server, "/old")), json!({"evicted": 2 * MIB}));
    assert_says(&server, "/old", &["evicted", "Add disk"]);
    server.stop();

    let server =
        serve.set("--cache", site.cache("spent", "64MiB")).set("--write-budget", "0").start();
    server.cat("/old/f");
    wait_for("memory to turn over", || {
        (0..12).for_each(|number| drop(server.cat(&format!("/new/{number}"))));
        (why(&server, "/old")["cached_bytes"] == 0).then_some(())
    });
    server.cat("/old/f");
    let expected = json!({"first_read": 2 * MIB, "not_admitted": 2 * MIB});
    assert_eq!(causes(&why(&server, "/old")), expected);
}

#[test]
fn what_clients_read_without_a_node_is_named_with_their_cause() {
    let site = Site::new();
    site.file("/w.db/t/dt=1/f", 10);
    let server = serve_with(&site, json!({"deny": ["/w.db/t/dt=0"]})).start();
    let inside = |path: &str| format!("file://{}{path}", site.origin().display());
    let missed = |path: &str, cause: &str, bytes| Missed {
        target: target(path),
        cause: cause.into(),
        bytes,
    };
    let mut wire = Wire::connect(&server, FEATURE_WHY).unwrap();
    let reports = vec![
        missed(&inside("/w.db/t/dt=1/f"), "timeout", 500),
        missed(&inside("/w.db/t/dt=1/g"), "timeout", 100),
        missed(&inside("/w.db/t/dt=1/f"), "unknown_user", 40),
        missed(&inside("/w.db/t/dt=1/f"), "being_written", 30),
        missed(&inside("/w.db/t/dt=0/f"), "not_cached", 20),
        missed("s3a://elsewhere/x.db/u/dt=1/f", "unknown_origin", 7),
        missed(&inside("/odd/f"), "\x1b[2J", u64::MAX),
        missed(&inside("/odd/f"), "\x1b[2J", u64::MAX),
    ];
    wire.ask(Request::Missed(reports)).unwrap();
    let expected = json!({"fallback timeout": 600, "fallback unknown_user": 40, "being_written": 30,
        "rule line 1: deny /w.db/t/dt=0": 20});
    assert_eq!(causes(&why(&server, "/w.db/t")), expected);
    assert_says(&server, "/w.db/t", &["a client's fallback: timeout", "could not reach a node"]);
    for path in ["s3a://elsewhere/x.db/u", "s3://elsewhere/x.db", "/x.db/u"] {
        assert_eq!(causes(&why(&server, path)), json!({"outside_origins": 7}), "{path}");
        assert_says(&server, path, &["outside every origin", "--origin"]);
    }
    assert_says(&server, "hdfs://never-read/t", &["none of this server's origins", "--origin"]);
    assert_says(&server, "/odd", &[r"\u{1b}[2J"]);
    let status = server.run(&["status"]).text();
    assert!(status.lines().any(|it| it.starts_with("not identified  ann")), "{status}");
}

#[test]
fn it_is_for_admins() {
    let site = Site::new();
    site.file("/t/f", 10);
    let [credentials, token] =
        ["credentials", "token"].map(|it| site.path(it).display().to_string());
    let made =
        crate::site::ringcache(&["token", "ann", "--read", "/", "--credentials", &credentials]);
    fs::write(&token, made.bytes()).unwrap();
    let server = site.serve().set("--credentials", &credentials).start();
    server.run(&["why", "/t", "--token-file", &token]).assert_fails(1, &["why needs an admin"]);
    assert!(
        server.run(&["status", "--token-file", &token]).text().contains("only admins see tables")
    );

    let mut options = ringcache_client::Options::default();
    (options.user, options.credentials.token_file) = ("ann".into(), Some(token.into()));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let address = server.address.parse().unwrap();
        let client = ringcache_client::Client::connect_with(address, options).await.unwrap();
        let probe = ringcache_protocol::why::Probe { part_bytes: 1, files: Vec::new() };
        let refusals =
            [client.probe(probe).await.err(), client.list_versions("/t", "".into()).await.err()];
        assert!(
            refusals.iter().all(|it| it.as_ref().unwrap().to_string().contains("needs an admin"))
        );
    });
}
