//! What a full or rationed cache keeps, and `replay`.

use std::fs;

use ringcache_testkit::Outcome;

use crate::site::{MIB, Site, assert_same, ringcache};

const HEADER: &str = "file,file_length,offset,length\n";

fn replay(trace: &str, capacity: &str) -> Outcome {
    let site = Site::new();
    let path = site.path("trace.csv").display().to_string();
    fs::write(&path, trace).unwrap();
    ringcache(&["replay", &path, "--capacity", capacity, "--json"])
}

#[test]
fn replay_counts_hits_versions_and_overhead() {
    let reads = "a,3000000,0,3000000\na,3000000,0,9000000\na,3000001,0,3000000\nb,5,5,1\n";
    let report = replay(&format!("{HEADER}{reads}"), "64MiB").json();
    assert_eq!(report["requested_bytes"], 9_000_000);
    assert!((report["byte_hit_rate"].as_f64().unwrap() - 1.0 / 3.0).abs() < 1e-9, "{report}");
    let written = report["disk_written_bytes"].as_u64().unwrap();
    assert!((6_000_000 + 6 * 4096..6_100_000).contains(&written), "{report}");
    assert_eq!(replay(HEADER, "1TiB").json()["byte_hit_rate"], 0.0);
}

#[test]
fn replay_names_what_it_cannot_play() {
    replay(HEADER, "1MiB").assert_fails(2, &["--capacity"]);
    for (row, cause) in [
        ("a,10,0,many", "length"),
        ("a,9000000000000000000,0,1", "file_length is over the limit"),
        ("a,1000000000000000,0,1000000000000000", "length is over the limit"),
    ] {
        replay(&format!("{HEADER}a,1,0,1\n{row}\n"), "1GiB").assert_fails(1, &["line 3", cause]);
    }
}

#[test]
fn a_write_budget_stops_fills_but_not_reads_or_warms() {
    let site = Site::new();
    let (read, warmed) = (site.file("/read", 4 * MIB), site.file("/warmed", 4 * MIB));
    let serve = site.serve().set("--write-budget", "0");
    let server = serve.start();
    assert_same(&server.cat("/read"), &read);
    assert!(server.metric("ringcache_admission_refusals_total{reason=\"write_budget\"}") >= 4);
    server.warm("/warmed");
    server.stop();

    let server = serve.start();
    assert_same(&server.cat("/warmed"), &warmed);
    assert_eq!(server.origin_bytes(), 0);
    assert_same(&server.cat("/read"), &read);
    assert_eq!(server.origin_bytes(), 4 * MIB as u64);
}
