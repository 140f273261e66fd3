//! What `warm` and `purge` are given: several paths, globs, tables' names and lists.

use std::fs::{self, File};

use ringcache_testkit::{Hdfs, Outcome, Server};
use serde_json::json;

use crate::rules::{fares, serve_with};
use crate::site::Site;

fn with_input(site: &Site, server: &Server, args: &[&str], input: &[u8]) -> Outcome {
    fs::write(site.path("list"), input).unwrap();
    Outcome::of(server.command(args).stdin(File::open(site.path("list")).unwrap()))
}

/// What a purge of these would erase.
fn meant(server: &Server, args: &[&str]) -> String {
    server.run(&[&["purge", "--dry-run"], args].concat()).text().trim().replace('\n', " ")
}

fn pages(server: &Server) -> u64 {
    server.on_disks("pages")
}

#[test]
fn globs_match_as_hadoop_s_do() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    for path in ["dt=1/f", "dt=1/.a_1.log.1", "dt=2/f", "dt=10/g", "top", "a[1]/x", "a1/x"] {
        hdfs.write(&format!("/t/{path}"), b"x");
    }
    let server = site.serve_hdfs(&hdfs).start();
    for (glob, paths) in [
        ("/t/dt=?", "/t/dt=1 /t/dt=2"),
        ("/t/dt=1/*", "/t/dt=1/.a_1.log.1 /t/dt=1/f"),
        ("/*/*/f", "/t/dt=1/f /t/dt=2/f"),
        ("/t/dt=[^1]", "/t/dt=2"),
        ("/t/[dt]*/", "/t/dt=1 /t/dt=10 /t/dt=2"),
        ("/t/{top,dt={10,gone}/g}", "/t/dt=10/g /t/dt=gone/g /t/top"),
        ("/t/a[1]", "/t/a[1]"),
        ("/t/a[1]/*", "/t/a[1]/x"),
        ("/t/a[1]/gone", "/t/a[1]/gone"),
        (r"/*/a\[1\]", "/t/a[1]"),
        ("/t/a[0-1]", "/t/a1"),
        ("/t/open[", "/t/open["),
    ] {
        assert_eq!(meant(&server, &[glob]), paths, "{glob}");
    }
    let uri = format!("{}/t", hdfs.uri());
    assert_eq!(meant(&server, &[&format!("{uri}/to*")]), format!("{uri}/top"));
    assert!(server.warm("/t/dt=*").starts_with("warmed 4 files"));
    for (glob, cause) in [
        ("/t/none*", "matches nothing"),
        ("/t/**/f", "**"),
        ("/t/{top,}", "whole folder"),
        (&format!("/t/{}", "{a,b}".repeat(11)), "1024"),
    ] {
        ["warm", "purge"].iter().for_each(|it| server.run(&[it, glob]).assert_fails(1, &[cause]));
    }
    assert_eq!(pages(&server), 4);
    let purged = server.run(&["purge", "/t/dt=?", "/t/dt=1", "--json"]).json();
    assert_eq!(
        (&purged["disk_bytes"], &purged["paths"][1]["path"]),
        (&json!(3), &json!("/t/dt=2"))
    );
    assert_eq!(pages(&server), 1);
}

#[test]
fn a_name_that_looks_like_a_glob_is_purged_alone_even_once_it_is_deleted() {
    let site = Site::new();
    for path in ["/t/*", "/t/a[1]", "/t/a1", "/t/b"] {
        site.file(path, 1000);
    }
    let server = site.serve().start();
    assert!(server.warm("/t/*").starts_with("warmed 1 file:"));
    server.warm("/t");
    server.run(&["purge", "/t/*"]).text();
    server.run(&["purge", "/t/*"]).text();
    assert_eq!(pages(&server), 3);
    fs::remove_file(site.local("/t/a[1]")).unwrap();
    assert_eq!(server.run(&["purge", "/t/a[1]", "--json"]).json()["disk_bytes"], 1000);
    assert_eq!(server.run(&["purge", "/t/a[1]", "--literal", "--json"]).json()["matched"], false);
    assert_eq!(pages(&server), 2);
}

#[test]
fn a_list_is_read_as_it_was_saved_and_a_bad_one_erases_nothing() {
    let site = Site::new();
    for path in ["/a b/f", "/a b/g", "/c/1", "/c/2", "/w/trips.db/fares/dt=1/f", "/kept"] {
        site.file(path, 1000);
    }
    let rules = json!({"allow": ["/"], "warehouse": "/w"});
    let server = serve_with(&site, rules).start();
    let list =
        "\u{feff}path\r\n\"/a b\"\r\n\r\n/a b/f \r\n# more\r\n/c/*\r\ntrips.fares".as_bytes();
    let said = with_input(&site, &server, &["warm", "/kept", "-"], list).text();
    assert!(said.starts_with("warmed 6 files"), "{said}");

    for (bad, cause) in [
        ("/c\nc/1\n", "line 2"),
        ("/c\n/c/1 /kept\n", "line 2"),
        ("/c\ntrips.fraes\n", "no table trips.fraes"),
        ("\r\n", "empty"),
    ] {
        with_input(&site, &server, &["purge", "-"], bad.as_bytes()).assert_fails(1, &[cause]);
    }
    server.run(&["purge", "/c", ""]).assert_fails(1, &["absolute"]);
    with_input(&site, &server, &["purge"], b"/c\n").assert_fails(2, &["TARGET"]);
    assert_eq!(pages(&server), 6);
    with_input(&site, &server, &["purge", "-"], list).text();
    assert_eq!(pages(&server), 1);

    server.run(&["warm", "/gone", "/c"]).assert_fails(1, &["/gone"]);
    assert_eq!(pages(&server), 3);
    server.run(&["purge", "/../x", "/c"]).assert_fails(1, &["/../x"]);
    assert_eq!(pages(&server), 1);
}

#[test]
fn a_table_is_found_by_the_rules_or_by_its_reads_and_never_guessed_between_two() {
    let site = Site::new();
    let tables = [
        "/w/trips.db/fares",
        "/w/trips.db/fares2",
        "/w/ice/t",
        "/hudi/r",
        "/ads/clicks",
        "/old/trips.db/fares",
    ];
    tables.iter().for_each(|table| drop(site.file(&format!("{table}/dt=1/f"), 1000)));
    let mut rules = fares(1);
    rules["deny"] = json!(["/hudi/r"]);
    rules["databases"].as_array_mut().unwrap().extend([
        json!({"name": "ads", "location": "/ads"}),
        json!({"name": "h", "tables": [{"name": "riders", "location": "/hudi/r"}, {"name": "dropped"}]}),
    ]);
    let server = serve_with(&site, rules).start();
    server.cat("/old/trips.db/fares/dt=1/f");
    let names = ["Trips.FARES", "`trips`.`fares2`", "ice.t", "h.riders", "ads.clicks", "h.dropped"];
    assert_eq!(meant(&server, &names), format!("{} /w/h.db/dropped", tables[..5].join(" ")));
    server.stop();

    let server = site.serve().set("--cache", site.cache("other", "64MiB")).start();
    server.run(&["warm", "trips.fares"]).assert_fails(1, &["no table", "--warehouse"]);
    server.run(&["warm", "trips.fares", "--warehouse", "/w"]).text();
    fs::remove_dir_all(site.local("/w/trips.db/fares")).unwrap();
    assert_eq!(meant(&server, &["trips.fares", "trips.fares2"]), tables[..2].join(" "));
    server.warm("/old");
    server.run(&["purge", "trips.fares"]).assert_fails(1, &[tables[0], tables[5]]);
    assert_eq!(pages(&server), 2);
}
