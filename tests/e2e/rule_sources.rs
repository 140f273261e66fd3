//! Where rule sets come from, and what happens when that breaks.

use std::fs;

use ringcache_testkit::{Server, ZooKeeper, wait_for};
use serde_json::{Value, json};

use crate::rules::{fares, is_cached, serve_with, write_rules};
use crate::site::{Site, ringcache};

fn wait_for_rules(server: &Server, key: &str, part: &str) {
    wait_for(&format!("{key} to show {part}"), || {
        server.status()["rules"][key].to_string().contains(part).then_some(())
    });
}

fn site_with_files() -> Site {
    let site = Site::new();
    ["/a/f", "/b/f"].into_iter().for_each(|path| drop(site.file(path, 1000)));
    site
}

fn cached(server: &Server) -> [bool; 2] {
    ["/a/f", "/b/f"].map(|path| is_cached(server, path))
}

#[test]
fn a_file_is_reloaded_and_a_broken_one_leaves_the_last_good_set_over_a_restart() {
    let site = site_with_files();
    let serve = serve_with(&site, json!({"deny": ["/a"]}));
    let server = serve.start();
    assert_eq!(cached(&server), [false, true]);
    let saved = || fs::read(site.path("cache/ringcache.rules")).ok();
    let first = wait_for("the first set to be saved", saved);
    write_rules(&site, json!({"allow": ["/a"]}));
    wait_for("the second set to be saved", || saved().filter(|now| *now != first));
    assert_eq!(cached(&server), [true, false]);

    write_rules(&site, "{\n\"allow\": [\"b\"]}");
    wait_for_rules(&server, "problem", "line 2");
    assert_eq!((cached(&server), server.metric("ringcache_rules_healthy")), ([true, false], 0));
    server.kill();
    let server = serve.start();
    assert_eq!(cached(&server), [true, false]);
    assert!(server.log().contains("last good rules stay active"));
    assert!(server.run(&["status"]).text().contains("NOT RELOADED"));
    write_rules(&site, "{}");
    wait_for_rules(&server, "problem", "null");
    assert_eq!(cached(&server), [true, true]);
}

#[test]
fn modes_switch_caching_without_a_restart_and_without_emptying_the_cache() {
    let site = site_with_files();
    let server = serve_with(&site, json!({})).start();
    server.warm("/");
    for (mode, observed) in [("observe", 4000), ("off", 0)] {
        write_rules(&site, json!({"mode": mode}));
        wait_for_rules(&server, "mode", mode);
        let seen = || server.status()["shadow"]["read_bytes"].as_u64().unwrap();
        let before = seen();
        assert_eq!((cached(&server), seen() - before), ([false, false], observed));
    }
    write_rules(&site, json!({"mode": "on"}));
    wait_for_rules(&server, "mode", "on");
    let fetched = server.origin_bytes();
    assert_eq!((cached(&server), server.origin_bytes()), ([true, true], fetched));
}

#[test]
fn a_bad_first_set_is_refused_and_a_strangers_file_is_left_alone() {
    let site = site_with_files();
    let refused = serve_with(&site, json!({"alow": []})).refusal();
    assert!(refused.stderr.contains("line 1: unknown key \"alow\""), "{}", refused.stderr);
    assert!(!site.path("cache").exists());

    fs::create_dir(site.path("cache")).unwrap();
    fs::write(site.path("cache/ringcache.rules"), "mine").unwrap();
    let server = serve_with(&site, json!({"deny": ["/a"]})).start();
    wait_for("the warning", || server.log().contains("is not ringcache's").then_some(()));
    assert_eq!(fs::read(site.path("cache/ringcache.rules")).unwrap(), b"mine");
}

#[test]
fn check_and_explain_need_no_server() {
    let site = Site::new();
    (9..=10).for_each(|day| drop(site.file(&format!("/w/trips.db/fares/day={day}/f"), 1)));
    let (rules, origin) = (write_rules(&site, fares(1)), site.origin().display().to_string());
    let checked = ringcache(&["rules", "check", &rules]).text();
    assert!(
        checked.contains("table trips.fares at /w/trips.db/fares, newest 1 partitions"),
        "{checked}"
    );
    let explain = |day: u32, more: &[&str]| {
        let path = format!("/w/trips.db/fares/day={day}/f");
        let args = [&["rules", "explain", &path, "--json", "--rules", &rules], more].concat();
        ringcache(&args).json()["cached"].clone()
    };
    assert_eq!(explain(9, &[]), Value::Null);
    assert_eq!([9, 10].map(|day| explain(day, &["--origin", &origin])), [false, true]);
    write_rules(&site, "{\"deny\": 1}");
    assert!(ringcache(&["rules", "check", &rules]).stderr.contains("rules.json: line 1"));
}

#[test]
fn zookeeper_holds_sets_side_by_side_and_an_outage_changes_nothing() {
    let (site, zookeeper) = (site_with_files(), ZooKeeper::start());
    let node = |id: &str| format!("zk://{}/ringcache/rules/{id}", zookeeper.address());
    let push = |rules: Value, id: &str| {
        ringcache(&["rules", "push", &write_rules(&site, rules), &node(id)])
    };
    let serve = site.serve().set("--rules", node("etl"));
    let server = serve.start();
    wait_for_rules(&server, "problem", "no such rule set");
    assert_eq!(cached(&server), [false, false]);

    push(json!({"allow": ["/a"]}), "etl").text();
    // Too large for a node unless it is compressed.
    let many: Vec<_> = (0..20_000).map(|n| format!("/{}/{n}", "long".repeat(12))).collect();
    push(json!({"deny": many}), "adhoc").text();
    assert!(push(json!({"allow": ["b"]}), "etl").stderr.contains("not an absolute path"));
    assert_eq!(ringcache(&["rules", "show", &node("adhoc")]).json(), json!({"deny": many}));
    assert!(ringcache(&["rules", "show", &node("")]).stderr.contains("one of: adhoc, etl"));
    wait_for_rules(&server, "problem", "null");
    assert_eq!(server.run(&["rules", "show"]).json(), json!({"allow": ["/a"]}));
    wait_for("the set to be saved", || site.path("cache/ringcache.rules").exists().then_some(()));

    zookeeper.kill();
    wait_for_rules(&server, "problem", "ZooKeeper");
    assert_eq!(cached(&server), [true, false]);
    server.kill();
    let server = serve.start();
    wait_for_rules(&server, "problem", "ZooKeeper");
    assert_eq!(cached(&server), [true, false]);

    zookeeper.restart();
    push(json!({"allow": ["/b"]}), "etl").text();
    wait_for_rules(&server, "problem", "null");
    assert_eq!(cached(&server), [false, true]);
}
