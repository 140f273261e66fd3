use serde_json::json;

use super::Fleet;
use crate::site::{MIB, Site};

#[test]
fn commands_cover_every_node_and_name_those_that_are_away() {
    let site = Site::new();
    let content = site.file("/db.db/t/f", 6 * MIB);
    let mut fleet = Fleet::listed(&site, site.serve(), 3);
    assert!(fleet.nodes[&0].warm("/db.db").contains("6.0 MiB loaded"));
    (0..4).for_each(|_| fleet.assert_reads("/db.db/t/f", &content));
    let status = fleet.nodes[&2].status();
    assert_eq!((&status["node_id"], &status["unreachable"]), (&json!("n2"), &json!([])));
    assert_eq!(status["nodes"].as_array().unwrap().len(), 3);
    assert_eq!(status["totals"]["origin_bytes"], content.len());
    assert_eq!(status["totals"]["read_bytes"]["origin"], 0);

    let advice = fleet.nodes[&0].run(&["advise", "--json"]).json();
    assert_eq!(advice["tables"][0]["read_bytes"], 4 * content.len());
    assert_eq!(advice["rules"]["databases"][0]["tables"][0]["name"], "t");
    assert!(fleet.nodes[&1].run(&["purge", "/db.db"]).text().contains("6.0 MiB from disk"));
    assert_eq!(fleet.nodes[&0].status()["totals"]["used_bytes"], 0);

    let away = fleet.take(1);
    let name = format!("n1 at {}", away.address);
    away.kill();
    let node = &fleet.nodes[&0];
    assert_eq!(node.status()["unreachable"][0]["id"], "n1");
    let shown = node.run(&["status"]).text();
    assert!(shown.lines().any(|it| it.starts_with("n1") && it.ends_with("UNREACHABLE")), "{shown}");
    node.run(&["advise"]).assert_fails(0, &[&name]);
    for target in ["/db.db", "/db.db/*/f"] {
        node.run(&["warm", "/db.db"]).assert_fails(1, &[&name]);
        assert_ne!(node.status()["totals"]["used_bytes"], 0);
        let purged = node.run(&["purge", "--json", target]);
        purged.assert_fails(1, &[&name, "2 nodes"]);
        let report: serde_json::Value = serde_json::from_slice(&purged.stdout).unwrap();
        assert!(report["warnings"][0].as_str().unwrap().contains(&name), "{report}");
        assert_eq!(node.status()["totals"]["used_bytes"], 0, "{target}");
    }
}

#[test]
fn a_drained_node_leaves_nothing_cold_behind() {
    let site = Site::new();
    let files = ["/top", "/a/b/f"].map(|path| (path, site.file(path, 3 * MIB + 1)));
    site.file("/a/b/never-read", 3 * MIB);
    let mut fleet = Fleet::listed(&site, site.serve(), 3);
    files.iter().for_each(|(path, _)| _ = fleet.nodes[&0].warm(path));
    let held = fleet.nodes[&1].origin_bytes();
    let before = fleet.fetched();

    fleet.nodes[&0].run(&["drain", "n7"]).assert_fails(1, &["no node is called"]);
    assert!(fleet.nodes[&0].run(&["drain", "n1"]).text().starts_with("drained n1"));
    assert_eq!(fleet.fetched(), before + held);
    let is_placed = |fleet: &Fleet| fleet.ring().view().members[1].is_placed();
    ringcache_testkit::wait_for("the ring", || (!is_placed(&fleet)).then_some(()));
    files.iter().for_each(|(path, content)| fleet.assert_reads(path, content));
    assert_eq!(
        (fleet.fetched(), fleet.nodes[&1].metric("ringcache_read_bytes_total")),
        (before + held, 0)
    );

    fleet.nodes[&1].run(&["drain", "--undo"]).text();
    ringcache_testkit::wait_for("the ring", || is_placed(&fleet).then_some(()));
    files.iter().for_each(|(path, content)| fleet.assert_reads(path, content));
    assert_eq!(fleet.nodes[&1].metric("ringcache_read_bytes_total"), held);

    [0, 2].into_iter().for_each(|number| fleet.take(number).kill());
    fleet.settle(3);
    fleet.nodes[&1].run(&["drain"]).assert_fails(1, &["no other node"]);
}

#[test]
fn a_drained_node_is_shown_as_drained_also_once_it_has_stopped() {
    let site = Site::new();
    let mut fleet = Fleet::listed(&site, site.serve(), 2);
    let wait_to_show = |fleet: &Fleet, answering: &str| {
        ringcache_testkit::wait_for("the status", || {
            let shown = fleet.nodes[&0].run(&["status"]).text();
            let is_drained = shown.lines().any(|it| it.starts_with("n1") && it.contains("drained"));
            (is_drained && shown.contains(answering)).then_some(())
        })
    };
    fleet.nodes[&0].run(&["drain", "n1"]).text();
    wait_to_show(&fleet, "2 of 2");
    fleet.take(1).stop();
    wait_to_show(&fleet, "1 of 2");
    assert_eq!(fleet.nodes[&0].status()["unreachable"], json!([]));
}
