//! Events free pages, keep them and load them.

use ringcache_testkit::{FileOptions, Hdfs, wait_for};

use super::{Node, tail, text, trusting};
use crate::site::Site;

fn wait_for_pages(node: &Node, pages: u64) {
    node.wait_to_see(pages, |node| node.server.metric("ringcache_disk_pages"));
}

#[test]
fn pages_of_replaced_deleted_and_trashed_files_die_even_after_a_restart() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    let paths = ["/a/kept", "/a/over", "/a/deleted", "/a/target", "/a/trashed", "/t/x/1", "/t/y/2"];
    paths.iter().for_each(|path| hdfs.write(path, path.as_bytes()));
    let tailer = tail(&hdfs).start();
    let serve = trusting(&site, &hdfs, &[&tailer]);
    let server = serve.start();
    server.warm("/");
    server.stop();
    let node = Node::start(&serve);
    node.wait_to_see(3, |node| node.server.metric("ringcache_metadata_prefixes"));
    wait_for_pages(&node, 7);

    hdfs.write("/a/over", b"other");
    wait_for_pages(&node, 6);
    hdfs.delete("/a/deleted");
    wait_for_pages(&node, 5);
    hdfs.write("/new", b"other");
    hdfs.rename("/new", "/a/target");
    wait_for_pages(&node, 4);
    hdfs.mkdirs("/.Trash/Current");
    hdfs.rename("/a/trashed", "/.Trash/Current/trashed");
    wait_for_pages(&node, 3);
    hdfs.delete("/t");
    wait_for_pages(&node, 1);
    assert_eq!(node.read("/a/kept"), text("/a/kept"));
    assert_eq!(node.server.origin_bytes(), 0);
}

#[test]
fn a_renamed_file_stays_warm_and_a_late_event_spares_the_new_version() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    let paths = ["/t/_temporary/part", "/t/late", "/t/last"];
    paths.iter().for_each(|path| hdfs.write(path, path.as_bytes()));
    let tailer = tail(&hdfs).start();
    let node = Node::start(&trusting(&site, &hdfs, &[&tailer]));
    for path in paths {
        node.server.warm(path);
        assert_eq!(node.remember(|node| node.read(path)), text(path));
    }
    tailer.freeze();
    hdfs.rename("/t/_temporary/part", "/t/part");
    hdfs.delete("/t/_temporary");
    hdfs.write("/t/late", b"new");
    node.server.run(&["warm", "/t/late", "--user", "ann"]).bytes();
    hdfs.delete("/t/last");
    let fetched = node.server.origin_bytes();
    tailer.thaw();
    node.catch_up(&hdfs);
    wait_for_pages(&node, 2);
    assert_eq!(node.read("/t/part"), text("/t/_temporary/part"));
    assert_eq!(node.read("/t/late"), text("new"));
    assert_eq!(node.server.origin_bytes(), fetched);
}

#[test]
fn a_rule_loads_files_that_are_closed_or_renamed_into_place() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    let rules = r#"{"allow": ["/cold", {"prefix": "/hot", "preload": true}], "deny": ["/hot/no"]}"#;
    site.write("/rules.json", rules.as_bytes());
    let tailer = tail(&hdfs).start();
    let serve = trusting(&site, &hdfs, &[&tailer]);
    let node = Node::start(&serve.set("--rules", site.local("/rules.json").display()));
    node.wait_to_see(1, |node| node.server.metric("ringcache_metadata_prefixes"));
    assert_eq!(node.remember(|node| node.names("/")), [""; 0]);

    for path in ["/cold/f", "/hot/no/f", "/hot/_temporary/f", "/hot/f._COPYING_"] {
        hdfs.write(path, &[0; 1000]);
    }
    hdfs.write_with(
        "/hot/unfinished",
        &[0; 1000],
        FileOptions { hold_open: true, ..Default::default() },
    );
    hdfs.write("/hot/closed", b"1");
    hdfs.write("/hot/_temporary/part", b"22");
    hdfs.rename("/hot/_temporary/part", "/hot/part");
    hdfs.write("/staged/hour=1/part", b"4444");
    hdfs.write("/staged/_SUCCESS", &[0; 1000]);
    hdfs.rename("/staged", "/hot/day=1");
    let loaded = || node.server.metric("ringcache_metadata_preloads_total") >= 3;
    wait_for("three files to be loaded", || loaded().then_some(()));
    wait_for_pages(&node, 3);
    assert_eq!(node.read("/hot/closed"), text("1"));
    assert_eq!(node.read("/hot/part"), text("22"));
    assert_eq!(node.read("/hot/day=1/hour=1/part"), text("4444"));
    assert_eq!((node.server.origin_bytes(), node.server.read_bytes("origin")), (7, 0));

    let log = "/hot/day=1/.5f2a-0_20240105101500123.log.1_0-27-31";
    hdfs.write("/hot/.hoodie/.temp/20240105101500123/MARKERS0", &[0; 1000]);
    hdfs.write("/hot/_delta_log/.1.json.5f2a.tmp", b"88888888");
    hdfs.rename("/hot/_delta_log/.1.json.5f2a.tmp", "/hot/_delta_log/1.json");
    hdfs.write(log, b"log");
    let loaded = || node.server.metric("ringcache_metadata_preloads_total") >= 5;
    wait_for("the formats' logs to be loaded", || loaded().then_some(()));
    assert_eq!(
        [node.read(log), node.read("/hot/_delta_log/1.json")],
        [text("log"), text("88888888")]
    );
    assert_eq!((node.server.origin_bytes(), node.server.read_bytes("origin")), (18, 0));
}
