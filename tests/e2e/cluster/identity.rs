use std::fs;

use crate::site::Site;

#[test]
fn an_id_outlasts_reordered_lost_and_new_disks() {
    let site = Site::new();
    let id_with = |disks: &[&str]| {
        let add = |serve: ringcache_testkit::Serve, name: &&str| {
            serve.also("--cache", site.cache(name, "32MiB"))
        };
        disks.iter().fold(site.serve().unset("--cache"), add).start().status()["node_id"].take()
    };
    let id = id_with(&["a", "b"]);
    for disks in [["b", "a"], ["new", "b"], ["newer", "new"]] {
        assert_eq!(id_with(&disks), id, "{disks:?}");
    }
    let stranger = id_with(&["other"]);
    assert_ne!(stranger, id);
    assert_eq!(id_with(&["other", "a", "b"]), id);

    fs::write(site.path("a/ringcache.node"), "ringcache node, format 1\nworker-7\n").unwrap();
    assert_eq!(id_with(&["a"]), "worker-7");
    fs::write(site.path("b/ringcache.node"), "my notes").unwrap();
    assert_eq!(id_with(&["b", "a"]), "worker-7");
    assert_eq!(fs::read_to_string(site.path("b/ringcache.node")).unwrap(), "my notes");
}

#[test]
fn mistakes_in_a_clusters_settings_are_named() {
    let site = Site::new();
    let member = site.serve().set("--cluster", "127.0.0.1:1");
    for (flag, value, cause) in [
        ("--cluster", "zk:///ringcache", "zk://HOST:PORT"),
        ("--cluster", "worker1", "HOST:PORT"),
        ("--stripe-size", "100MB", "whole number"),
        ("--replicas", "0", "--replicas"),
        ("--advertise", "a,b", "--advertise"),
        ("--node-id", "rack/7", "letters, digits"),
    ] {
        member.clone().set(flag, value).refusal().assert_fails(2, &[cause]);
    }
    site.serve().set("--replicas", 3).refusal().assert_fails(2, &["need --cluster"]);
    site.serve().start().run(&["drain"]).assert_fails(1, &["without --cluster"]);
}
