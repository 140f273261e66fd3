//! `why`, `status`, `top` and the page cover every node and every table.

use ringcache_testkit::wait_for;
use serde_json::{Value, json};

use super::Fleet;
use crate::site::{MIB, Site};
use crate::why::{causes, why};

#[test]
fn why_adds_up_the_nodes_and_counts_a_page_once() {
    let site = Site::new();
    let content = site.file("/w.db/t/dt=1/f", 4 * MIB);
    site.file("/w.db/t/dt=2/f", 4 * MIB);
    let mut fleet = Fleet::listed(&site, site.serve(), 3);
    (0..2).for_each(|_| fleet.assert_reads("/w.db/t/dt=1/f", &content));
    fleet.nodes[&0].run(&["warm", "/w.db/t/dt=1", "--direct"]).text();
    let report = why(&fleet.nodes[&1], "/w.db/t");
    let figures = ["nodes", "size_bytes", "cached_bytes", "hit_bytes"].map(|key| &report[key]);
    assert_eq!(json!(figures), json!([3, 8 * MIB, 4 * MIB, 4 * MIB]));
    assert_eq!(causes(&report), json!({"first_read": 4 * MIB}));

    fleet.take(2).kill();
    let outcome = fleet.nodes[&0].run(&["why", "/w.db/t", "--json"]);
    outcome.assert_fails(0, &["could not reach node n2"]);
    assert_eq!(why(&fleet.nodes[&0], "/w.db/t")["unreachable"][0]["id"], "n2");
}

#[test]
fn status_top_and_the_page_show_all_tables_of_all_nodes() {
    const TABLES: usize = 150;
    let site = Site::new();
    (0..TABLES).for_each(|table| drop(site.file(&format!("/w.db/t{table}/f"), 1000)));
    let mut fleet = Fleet::listed(&site, site.serve(), 3);
    fleet.nodes[&0].warm("/");
    fleet.nodes[&1].run(&["warm", "/", "--direct"]).text();
    let node = &fleet.nodes[&0];
    let tables_in = |text: &str| text.lines().filter(|it| it.contains("/w.db/t")).count();
    wait_for("all tables", || (tables_in(&node.run(&["status"]).text()) == TABLES).then_some(()));
    wait_for("one node's", || {
        (tables_in(&fleet.nodes[&1].run(&["status", "--direct"]).text()) == TABLES).then_some(())
    });
    let sums = wait_for("the sums", || {
        let totals = node.status()["totals"].take();
        let tables = totals["tables"].as_array().unwrap().iter();
        let on_disk: u64 = tables.map(|it| it["disk_bytes"].as_u64().unwrap()).sum();
        (totals["used_bytes"] == on_disk).then_some(totals)
    });
    let survey: Value = serde_json::from_str(&node.get("/ui/nodes").1).unwrap();
    assert_eq!((&survey["totals"], survey["nodes"].as_array().unwrap().len()), (&sums, 3));
    let screen = node.run(&["top", "--interval", "100ms"]).text();
    assert!(tables_in(&screen) == TABLES && screen.contains("3 of 3 answer"), "{screen}");

    fleet.take(2).kill();
    let screen = fleet.nodes[&0].run(&["top", "--interval", "100ms"]).text();
    assert!(screen.lines().any(|it| it.contains("UNREACHABLE") && it.ends_with("n2")), "{screen}");
}
