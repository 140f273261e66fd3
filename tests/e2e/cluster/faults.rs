//! The short form of `benches/reliability/cluster.py`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use ringcache_client::zookeeper::Session;
use ringcache_client::{Credentials, Options};
use ringcache_testkit::faults::Relay;
use ringcache_testkit::{Hdfs, Outcome, ZooKeeper, command, random_bytes, wait_for};

use super::{Fleet, STRIPE_BYTES};
use crate::site::{MIB, PROGRAM, Site, assert_same};

const LENGTH: usize = 8 * MIB;

#[test]
fn no_read_fails_as_nodes_and_zookeeper_come_and_go() {
    let (site, hdfs, zookeeper) = (Site::new(), Hdfs::shared(), ZooKeeper::start());
    let (content, busy) = (random_bytes(1, LENGTH), Arc::new(random_bytes(2, 2 * MIB)));
    hdfs.write("/f", &content);
    hdfs.write("/busy", &busy);
    let cluster = format!("zk://{}/caches/a", zookeeper.address());
    // The load is passed through, so that what is on the disks counts only `/f`.
    std::fs::write(site.path("rules"), r#"{"deny": ["/busy"]}"#).unwrap();
    let serve = site.serve_hdfs(&hdfs).set("--rules", site.path("rules").display());
    let mut fleet = Fleet::new(&site, serve.set("--cluster", &cluster), Vec::new(), 5);
    let client = fleet.connect(Options::default());
    let load = fleet.runtime.spawn(async move {
        let file = client.open("/busy").await.unwrap();
        for offset in (0..busy.len() - 4096).step_by(STRIPE_BYTES as usize - 100).cycle() {
            assert_same(&file.read_at(offset as u64, 4096).await.unwrap(), &busy[offset..][..4096]);
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    });
    let refetched = |fleet: &Fleet| {
        let read = async { fleet.client().open("/f").await?.read_at(0, u64::MAX).await };
        let read = fleet.runtime.block_on(read).unwrap();
        assert_same(&read, &content);
        read.sources().origin
    };
    let by_zookeeper = |args: &[&str]| {
        let mut command = command(PROGRAM);
        Outcome::of(
            command
                .args(args)
                .args(["--server", &cluster])
                .env("XDG_CACHE_HOME", site.path("home")),
        )
    };
    by_zookeeper(&["warm", "/f"]).text();
    assert_eq!(refetched(&fleet), 0);

    for number in 0..5 {
        fleet.take(number).kill();
        if number == 2 {
            assert_eq!(refetched(&fleet), fleet.share(2, 0, "/f", LENGTH), "while one is down");
        }
        fleet.start(number);
        fleet.settle(5);
    }
    assert_eq!(refetched(&fleet), 0, "after a restart of each, on a new port");

    fleet.start(5);
    fleet.settle(6);
    assert_eq!(refetched(&fleet), fleet.share(5, 0, "/f", LENGTH), "after adding one");

    let twin = fleet.serve.clone().set("--node-id", "n3").start();
    assert!(twin.log().contains("another --node-id"), "{}", twin.log());
    drop(twin);

    // Every port has changed since a command last saw them.
    by_zookeeper(&["status"]).text();
    zookeeper.kill();
    wait_for("a frozen ring", || {
        (fleet.nodes[&0].metric("ringcache_cluster_frozen") == 1).then_some(())
    });
    assert_eq!(refetched(&fleet), 0, "without ZooKeeper");
    assert_same(&by_zookeeper(&["cat", "/f"]).bytes(), &content);
    zookeeper.restart();
    fleet.settle(6);
    assert_eq!(refetched(&fleet), 0, "with ZooKeeper back");

    // It takes one node whose grace period has run out.
    fleet.take(0).kill();
    fleet.serve = fleet.serve.clone().set("--grace-period", "1s");
    fleet.start(0);
    fleet.take(5).stop();
    fleet.settle(5);
    assert_eq!(refetched(&fleet), 0, "back on the first ring");

    load.abort();
    assert!(fleet.runtime.block_on(load).unwrap_err().is_cancelled());
}

#[test]
fn sessions_that_end_in_a_stall_leave_time_to_register_again() {
    let (site, zookeeper) = (Site::new(), ZooKeeper::start());
    let serve = site.serve().set("--cluster", format!("zk://{}", zookeeper.address()));
    let mut fleet = Fleet::new(&site, serve, Vec::new(), 2);
    zookeeper.freeze_while(|| {
        fleet.take(1).kill();
        // Longer than a session lasts.
        std::thread::sleep(Duration::from_secs(13));
    });
    let members = wait_for("ZooKeeper to be back", || {
        let status = fleet.nodes[&0].run(&["status", "--json", "--direct"]).json();
        status["cluster"]["problem"].is_null().then(|| status["cluster"]["members"].clone())
    });
    assert_eq!(members[1]["up"], true, "{members}");
    fleet.settle(2);
}

#[test]
fn a_session_outlasts_a_dropped_connection_to_zookeeper() {
    let (site, zookeeper) = (Site::new(), ZooKeeper::start());
    let relay = Relay::to(zookeeper.address());
    let serve = site.serve().set("--cluster", format!("zk://{}/ring", relay.address));
    let mut fleet = Fleet::new(&site, serve, Vec::new(), 1);
    let sessions = |fleet: &Fleet| {
        fleet.runtime.block_on(async {
            let (timeout, none) = (Duration::from_secs(60), Credentials::default());
            let observer = Session::connect(zookeeper.address(), timeout, &none).await.unwrap();
            let mut owners = BTreeSet::new();
            for name in observer.list_children("/ring").await.unwrap() {
                let stat = observer.check_stat(&format!("/ring/{name}")).await.unwrap();
                owners.extend(stat.map(|it| it.ephemeral_owner).filter(|owner| *owner != 0));
            }
            owners
        })
    };
    let before = sessions(&fleet);
    relay.cut();
    relay.mend();
    // The first node sees this one only once it follows the ring again.
    fleet.start(1);
    fleet.settle(2);
    let after = sessions(&fleet);
    assert!(
        before.len() == 1 && after.len() == 2 && before.is_subset(&after),
        "{before:?} {after:?}"
    );
}
