//! Rules on a running node: what is cached, and what a partition window, TTL, quota or pin does.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use ringcache_testkit::{Hdfs, Serve, Server, random_bytes, wait_for};
use serde_json::{Value, json};

use crate::site::{MIB, Site, assert_same};

/// Replaces the file in one step, and returns its path.
pub fn write_rules(site: &Site, rules: impl ToString) -> String {
    fs::write(site.path("rules.new"), rules.to_string()).unwrap();
    fs::rename(site.path("rules.new"), site.path("rules.json")).unwrap();
    site.path("rules.json").display().to_string()
}

pub fn serve_with(site: &Site, rules: Value) -> Serve {
    site.serve().set("--rules", write_rules(site, rules))
}

/// Whether a second read leaves the origin alone.
pub fn is_cached(server: &Server, path: &str) -> bool {
    let first = server.cat(path);
    let fetched = server.origin_bytes();
    assert_same(&server.cat(path), &first);
    server.origin_bytes() == fetched
}

pub fn table(server: &Server, location: &str, key: &str) -> u64 {
    let status = server.status();
    let found = status["tables"].as_array().unwrap().iter().find(|it| it["location"] == location);
    found.map_or(0, |table| table[key].as_u64().unwrap())
}

pub fn fares(partitions: u32) -> Value {
    let tables = [json!({"name": "fares", "maxCachedPartitions": partitions})];
    json!({"warehouse": "/w", "databases": [{"name": "trips", "tables": tables}]})
}

#[test]
fn what_is_not_cached_is_still_served_and_counted() {
    let site = Site::new();
    let [_, denied, _] =
        ["/ads/f", "/ads/tmp/f", "/ads2/\"\\\n/f"].map(|path| site.file(path, MIB));
    let by_uri = format!("file://{}/ads", site.origin().display());
    let server = serve_with(&site, json!({"allow": [by_uri], "deny": ["/ads/tmp"]})).start();
    assert!(is_cached(&server, "/ads/f"));
    assert!(!is_cached(&server, "/ads/tmp/f") && !is_cached(&server, "/ads2/\"\\\n/f"));
    assert_same(&server.cat("/ads/tmp/f"), &denied);
    assert!(server.run(&["warm", "/ads/tmp/f"]).stderr.contains("is not cached"));

    let traffic = |location| {
        ["hit_bytes", "miss_bytes", "passed_bytes"].map(|key| table(&server, location, key) >> 20)
    };
    assert_eq!((traffic("/ads"), traffic("/ads/tmp")), ([1, 1, 0], [0, 0, 3]));
    let odd = r#"ringcache_table_read_bytes_total{table="/ads2/\"\\\n",result="passed"} 2097152"#;
    assert!(server.get("/metrics").1.lines().any(|line| line == odd));
    let shadow = &server.status()["shadow"];
    assert_eq!(shadow["working_set_bytes"], 3 * MIB);
    assert_eq!(
        shadow["predictions"][2]["byte_hit_rate"].as_f64().map(|rate| (rate * 7.0).round()),
        Some(4.0)
    );
}

#[test]
fn old_partitions_age_out_as_new_ones_arrive_in_hdfs() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    let path = |hour: u64| format!("/w/trips.db/fares/dt=2024-05-01/hour={hour}/f");
    (8..=10).for_each(|hour| hdfs.write(&path(hour), &random_bytes(hour, 1000)));
    hdfs.write("/w/trips.db/fares/_temporary/dt=2030-01-01/f", b"x");
    let server = site.serve_hdfs(&hdfs).set("--rules", write_rules(&site, fares(2))).start();
    assert_eq!([8, 9, 10].map(|hour| is_cached(&server, &path(hour))), [false, true, true]);

    hdfs.write(&path(11), &random_bytes(11, 1000));
    assert_eq!([11, 10, 9].map(|hour| is_cached(&server, &path(hour))), [true, true, false]);
    server.warm(&path(11));
    wait_for("hour 9 to leave the disk", || {
        (table(&server, "/w/trips.db/fares", "disk_bytes") == 2000).then_some(())
    });
    let explained = server.run(&["rules", "explain", &path(9)]).text();
    assert!(
        explained.starts_with("not cached: its partition is older than the newest 2"),
        "{explained}"
    );
}

#[test]
fn a_partition_that_nobody_reads_still_pushes_the_oldest_out() {
    let site = Site::new();
    site.file("/w/trips.db/fares/2024/9/30/f", 1000);
    let server = serve_with(&site, fares(1)).set("--rules-refresh", "1s").start();
    assert!(is_cached(&server, "/w/trips.db/fares/2024/9/30/f"));
    site.file("/w/trips.db/fares/2024/10/1/f", 1000);
    wait_for("September to age out", || {
        (!is_cached(&server, "/w/trips.db/fares/2024/9/30/f")).then_some(())
    });
}

#[test]
fn expired_pages_stay_expired_over_a_restart_and_usage_is_remembered() {
    let site = Site::new();
    let brief = site.file("/brief/f", 3 * MIB);
    site.file("/lasting/f", 2 * MIB);
    let server = serve_with(&site, json!({})).start();
    server.warm("/");
    server.kill();
    sleep(Duration::from_secs(2));

    let allow = json!([{"prefix": "/", "ttl": "1day"}, {"prefix": "/brief", "ttl": "2s"}]);
    let server = serve_with(&site, json!({"allow": allow})).start();
    assert_eq!(["/brief", "/lasting"].map(|it| table(&server, it, "disk_bytes")), [0, 2 << 20]);
    server.cat("/lasting/f");
    assert_eq!(server.origin_bytes(), 0);
    assert_same(&server.cat("/brief/f"), &brief);
    assert!(server.origin_bytes() >= 3 << 20);
}

#[tokio::test]
async fn a_handle_that_stays_open_gets_no_expired_page() {
    let site = Site::new();
    site.file("/t/f", 1000);
    let server = serve_with(&site, json!({"allow": [{"prefix": "/t/f", "ttl": "1s"}]})).start();
    let file = ringcache_client::Client::connect(&server.address)
        .await
        .unwrap()
        .open("/t/f")
        .await
        .unwrap();
    for reads in 1..=3 {
        file.read_at(0, 1000).await.unwrap();
        assert_eq!(server.origin_bytes(), reads * 1000);
        sleep(Duration::from_secs(1));
    }
}

#[test]
fn a_quota_bounds_a_table_and_its_oldest_files_make_room() {
    let site = Site::new();
    let paths: Vec<_> = (0..12).map(|n| format!("/q/{n}")).collect();
    paths.iter().for_each(|path| drop(site.file(path, 2 * MIB)));
    let quota = |size: &str| json!({"allow": [{"prefix": "/q", "quota": size}]});
    let server = serve_with(&site, quota("8MiB")).start();
    let warmed = server.run(&["warm", "/q"]);
    assert!(warmed.stderr.contains("does not fit its rule's quota"), "{}", warmed.stderr);
    let used = || table(&server, "/q", "disk_bytes");
    wait_for("the quota to hold", || (1..=8 << 20).contains(&used()).then_some(()));
    for path in &paths[10..] {
        wait_for("a new file to get room", || is_cached(&server, path).then_some(()));
    }
    write_rules(&site, quota("3MiB"));
    wait_for("the lower quota to hold", || (used() <= 3 << 20).then_some(()));
}

#[test]
fn a_pinned_table_outlasts_three_fills_of_the_cache() {
    let site = Site::new();
    ["/pinned/f", "/loose/f"].into_iter().for_each(|path| drop(site.file(path, 4 * MIB)));
    let serve = serve_with(&site, json!({"allow": ["/", {"prefix": "/pinned", "pin": true}]}));
    let server = serve.set("--cache", site.cache("cache", "64MiB")).start();
    // Apart, since reclaim would rather leave a page than copy the pinned ones beside it.
    ["/pinned", "/loose"].into_iter().for_each(|path| drop(server.warm(path)));
    for round in 0..16 {
        site.file(&format!("/scan/{round}"), 12 * MIB);
        server.warm(&format!("/scan/{round}"));
    }
    assert_eq!(["/pinned", "/loose"].map(|it| table(&server, it, "disk_bytes")), [4 << 20, 0]);
}

#[test]
fn warm_takes_a_rule_set_or_a_recorded_trace() {
    let site = Site::new();
    (1..=3).for_each(|day| drop(site.file(&format!("/w/trips.db/fares/day={day}/f"), MIB)));
    site.file("/big, \"odd\"", 6 * MIB);
    site.file("/gone", 10);
    let trace = site.path("trace.csv").display().to_string();
    let recording = site.serve().set("--record-trace", &trace);
    for (path, offset) in [("/big, \"odd\"", 3 << 20), ("/gone", 0)] {
        let server = recording.start();
        server.cat_range(path, offset, 10);
        server.stop();
    }
    let rows = "\"/big, \"\"odd\"\"\",6291456,3145728,10\n/gone,10,0,10\n";
    assert_eq!(
        fs::read_to_string(&trace).unwrap(),
        format!("file,file_length,offset,length\n{rows}")
    );
    fs::remove_file(site.local("/gone")).unwrap();

    let server = site.serve().set("--cache", site.cache("other", "64MiB")).start();
    let warmed = server.run(&["warm", "--trace", &trace]).text();
    assert!(
        warmed.starts_with("warmed 1 file: 1.0 MiB loaded") && warmed.contains("left out 1"),
        "{warmed}"
    );
    let warmed = server.run(&["warm", "--rules", &write_rules(&site, fares(2))]).text();
    assert!(warmed.starts_with("warmed 2 files: 2.0 MiB loaded"), "{warmed}");

    // Only a lower bound, which no load on the machine can break.
    let began = std::time::Instant::now();
    server.run(&["warm", "/big, \"odd\"", "--rate", "4MiB"]).text();
    assert!(began.elapsed() > Duration::from_millis(700));

    let rules = write_rules(&site, "{}");
    assert!(
        site.serve().set("--record-trace", &rules).refusal().stderr.contains("other than a trace")
    );
    assert_eq!(fs::read_to_string(rules).unwrap(), "{}");
}

#[test]
fn a_table_with_a_partition_limit_is_warmed_with_its_log_and_explained_by_folder() {
    let site = Site::new();
    for name in ["dt=1/f", "dt=2/f", "_delta_log/0.json", ".hoodie/1.commit", ".hoodie/.temp/f"] {
        site.file(&format!("/w/trips.db/fares/{name}"), 1000);
    }
    let server = serve_with(&site, fares(1)).start();
    let said = server.warm("/w/trips.db/fares");
    assert!(said.contains("warmed 3 files") && said.contains("left out 2"), "{said}");
    server.run(&["warm", "/w/trips.db/fares/dt=1"]).assert_fails(1, &["not cached"]);
    for (folder, verdict) in [("dt=1/", "not cached"), ("dt=2", "cached")] {
        let said = server.run(&["rules", "explain", &format!("/w/trips.db/fares/{folder}")]).stdout;
        assert!(said.starts_with(verdict.as_bytes()), "{folder}");
    }
}
