//! Whatever befalls a tailer, no read is staler than the bound. A slow machine cannot fail these:
//! it only gives a server longer to notice.

use std::time::{Duration, Instant};

use ringcache_testkit::{Hdfs, Server};

use super::{Node, tail, text, trusting};
use crate::site::Site;

const BOUND: Duration = Duration::from_secs(2);

fn start(site: &Site, hdfs: &Hdfs, tailers: &[&Server]) -> Node {
    Node::start(&trusting(site, hdfs, tailers).set("--max-staleness", "2s"))
}

/// Replaces a remembered file again and again, with `fault` just before the first time.
fn check_bound_under_a_writer(node: &Node, hdfs: &Hdfs, fault: impl FnOnce()) {
    hdfs.write("/f", b"0");
    node.wait_to_see(text("0"), |node| node.remember(|node| node.read("/f")));
    fault();
    let (mut replaced_at, mut checks) = (Vec::<Instant>::new(), 0);
    while checks < 3 {
        hdfs.write("/next", (replaced_at.len() + 1).to_string().as_bytes());
        hdfs.rename("/next", "/f");
        replaced_at.push(Instant::now());
        std::thread::sleep(Duration::from_millis(100));
        let overdue = replaced_at.iter().filter(|at| at.elapsed() > BOUND).count();
        let seen: usize = node.read("/f").unwrap().parse().unwrap();
        assert!(seen >= overdue, "read version {seen}, long after version {overdue}");
        checks += usize::from(overdue > 0);
    }
}

#[test]
fn a_killed_tailer_is_replaced_and_the_last_one_is_done_without() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    let (first, second) = (tail(&hdfs).start(), tail(&hdfs).start());
    let node = start(&site, &hdfs, &[&first, &second]);
    check_bound_under_a_writer(&node, &hdfs, || first.kill());
    check_bound_under_a_writer(&node, &hdfs, || second.kill());
    assert_eq!(node.server.metric("ringcache_metadata_current"), 0);
    assert_eq!(node.server.metric("ringcache_metadata_resyncs_total"), 0);
}

#[test]
fn a_frozen_tailer_loses_the_server_s_trust_and_earns_it_back() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    hdfs.write("/unread", b"old");
    let tailer = tail(&hdfs).start();
    let node = start(&site, &hdfs, &[&tailer]);
    assert_eq!(node.remember(|node| node.read("/unread")), text("old"));
    check_bound_under_a_writer(&node, &hdfs, || {
        tailer.freeze();
        hdfs.write("/unread", b"new");
    });
    node.wait_until_current(false);
    tailer.thaw();
    node.wait_until_current(true);
    assert_eq!(node.read("/unread"), text("new"));
}

#[test]
fn heartbeats_that_waited_in_a_socket_prove_nothing_new() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    hdfs.write("/f", b"old");
    let tailer = tail(&hdfs).start();
    let node = start(&site, &hdfs, &[&tailer]);
    assert_eq!(node.remember(|node| node.read("/f")), text("old"));
    node.server.freeze();
    std::thread::sleep(Duration::from_secs(1));
    tailer.freeze();
    hdfs.write("/f", b"new");
    std::thread::sleep(BOUND);
    node.server.thaw();
    // Time to take in the heartbeat, but not for it to grow old.
    std::thread::sleep(Duration::from_millis(200));
    assert_eq!(node.read("/f"), text("new"));
}

#[test]
fn a_failover_loses_no_event_and_purged_edits_are_a_resync() {
    let (site, hdfs) = (Site::new(), Hdfs::exclusive());
    hdfs.write("/unread", b"old");
    let tailer = tail(&hdfs).start();
    let node = start(&site, &hdfs, &[&tailer]);
    // There and back: a NameNode that has been active before remembers an old end of the log.
    check_bound_under_a_writer(&node, &hdfs, || (0..2).for_each(|_| hdfs.failover()));
    node.catch_up(&hdfs);
    assert_eq!(tailer.metric("ringcache_tailer_gaps_total"), 0);

    assert_eq!(node.remember(|node| node.read("/unread")), text("old"));
    check_bound_under_a_writer(&node, &hdfs, || {
        tailer.freeze();
        hdfs.write("/unread", b"new");
        hdfs.purge_edits();
    });
    node.wait_until_current(false);
    tailer.thaw();
    node.wait_until_current(true);
    assert_eq!(node.read("/unread"), text("new"));
    assert!(tailer.metric("ringcache_tailer_gaps_total") >= 1);
    assert!(node.server.metric("ringcache_metadata_resyncs_total") >= 1);
}
