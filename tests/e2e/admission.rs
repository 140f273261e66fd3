//! What a full or rationed cache keeps, and `replay`.

use std::fs;

use ringcache_client::Client;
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

#[tokio::test]
async fn the_rest_of_a_use_that_missed_is_no_hit_and_saves_nothing() {
    let site = Site::new();
    site.file("/w/l.db/t/f", 600_000);
    let server = site.serve().start();
    let client = Client::connect(&server.address).await.unwrap();
    for earlier_uses in [0, 1] {
        let file = client.open("/w/l.db/t/f").await.unwrap();
        for (offset, length) in [(599_992, 8), (594_000, 5992), (0, 594_000)] {
            file.read_at(offset, length).await.unwrap();
        }
        let status = server.status();
        let (table, hit) = (&status["tables"][0], earlier_uses * 600_000);
        assert_eq!(
            [&table["hit_bytes"], &table["miss_bytes"], &table["saved_bytes"]],
            [hit, 600_000, hit]
        );
        assert_eq!(server.read_bytes("origin"), 600_000);
        let predicted = status["shadow"]["predictions"][2]["byte_hit_rate"].as_f64().unwrap();
        assert!((predicted - f64::from(earlier_uses) / 2.0).abs() < 1e-9, "{predicted}");
    }
}

#[tokio::test]
async fn a_node_hits_as_replay_says() {
    let site = Site::new();
    let trace = ringcache(&["workload", "--capacity", "96MiB", "--days", "6"]).text();
    let server = site.serve().set("--cache", site.cache("cache", "96MiB")).set("--memory", "36MiB");
    let server = server.start();
    let client = Client::connect(&server.address).await.unwrap();
    let rows: Vec<Vec<_>> = trace.lines().skip(1).map(|row| row.split(',').collect()).collect();
    let number = |text: &str| text.parse::<u64>().unwrap();
    for row in rows.iter().filter(|row| !site.local(row[0]).exists()) {
        site.write(row[0], &[]);
        fs::File::create(site.local(row[0])).unwrap().set_len(number(row[1])).unwrap();
    }
    let mut open = None;
    for row in &rows {
        let (offset, length) = (number(row[2]), number(row[3]));
        // Each open begins with the footer.
        if offset + length == number(row[1]) {
            open = Some(client.open(row[0]).await.unwrap());
        }
        open.as_ref().unwrap().read_at(offset, length).await.unwrap();
    }
    let [memory, disk, origin] =
        ["memory", "disk", "origin"].map(|it| server.read_bytes(it) as f64);
    let tier = server.status()["memory"]["arena_bytes"].as_u64().unwrap() / 4 * 3;
    let (path, capacity) = (site.path("trace.csv").display().to_string(), tier + 96 * MIB as u64);
    fs::write(&path, &trace).unwrap();
    let sizes = [format!("--capacity={capacity}"), format!("--memory={tier}")];
    let report = ringcache(&["replay", &path, &sizes[0], &sizes[1], "--json"]).json();
    let (real, replayed) = ((memory + disk) / (memory + disk + origin), &report["byte_hit_rate"]);
    assert!((real - replayed.as_f64().unwrap()).abs() < 0.02, "{real} {replayed}");
}
