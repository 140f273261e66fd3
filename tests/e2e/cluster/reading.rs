use std::time::Duration;

use ringcache_client::{Buffer, ByteRange, Code, Options};
use ringcache_testkit::wait_for;

use super::{Fleet, STRIPE_BYTES};
use crate::site::{MIB, Site, assert_same};

#[test]
fn each_stripe_is_cached_once_and_a_file_keeps_its_version() {
    let site = Site::new();
    let content = site.file("/f", 4 * MIB + 5);
    let mut fleet = Fleet::listed(&site, site.serve(), 3);
    let uri = format!("file://{}", site.local("/f").display());
    assert_same(&fleet.nodes[&0].cat("/f"), &content);
    assert_same(&fleet.nodes[&2].cat(&uri), &content);
    for (number, node) in &fleet.nodes {
        assert_eq!(node.origin_bytes(), fleet.share(*number, 0, "/f", content.len()));
    }

    let file = fleet.runtime.block_on(fleet.client().open("/f")).unwrap();
    let mut random = fastrand::Rng::with_seed(8);
    let mut any = || ByteRange { offset: random.u64(..5 << 20), length: random.u64(..1 << 19) };
    let ranges: Vec<_> = (0..40).map(|_| any()).collect();
    let read = fleet.runtime.block_on(file.read_ranges(&ranges, Buffer::new())).unwrap();
    let cut = |at: u64| content.len().min(at as usize);
    assert!(
        read.parts()
            .eq(ranges.iter().map(|it| &content[cut(it.offset)..cut(it.offset + it.length)]))
    );
    assert_eq!(read.sources().total(), read.len() as u64);

    // The replicas have never seen the old version, and must not fill in with the new.
    site.write("/f", &vec![7; content.len()]);
    fleet.take(1).kill();
    let error = fleet.runtime.block_on(file.read_at(0, u64::MAX)).unwrap_err();
    assert_eq!(error.code(), Some(Code::FileChanged));
    fleet.assert_reads("/f", &vec![7; content.len()]);
}

#[test]
fn a_rule_keeps_replicas_warm() {
    let site = Site::new();
    let [read, warmed, plain] =
        ["/kept/read", "/kept/warmed", "/plain"].map(|it| site.file(it, 2 * MIB));
    let rules = site.path("rules.json");
    std::fs::write(&rules, r#"{"allow": ["/", {"prefix": "/kept", "replicate": true}]}"#).unwrap();
    let mut fleet = Fleet::listed(&site, site.serve().set("--rules", rules.display()), 3);
    fleet.assert_reads("/plain", &plain);
    fleet.assert_reads("/kept/read", &read);
    fleet.nodes[&0].warm("/kept/warmed");
    wait_for("the replicas", || (fleet.fetched() == 10 * MIB as u64).then_some(()));

    fleet.take(1).kill();
    let before = fleet.fetched();
    fleet.assert_reads("/kept/read", &read);
    fleet.assert_reads("/kept/warmed", &warmed);
    assert_eq!(fleet.fetched(), before);
    fleet.assert_reads("/plain", &plain);
    assert_eq!(fleet.fetched() - before, fleet.share(1, 0, "/plain", plain.len()));
}

#[test]
fn a_hot_stripe_spreads_to_its_replica_and_no_further() {
    let site = Site::new();
    let content = site.file("/hot", STRIPE_BYTES as usize);
    let fleet = Fleet::listed(&site, site.serve(), 3);
    let file = fleet.runtime.block_on(fleet.client().open("/hot")).unwrap();
    let many = [ByteRange { offset: 0, length: STRIPE_BYTES }; 64];
    wait_for("a second copy", || {
        let read = fleet.runtime.block_on(file.read_ranges(&many, Buffer::new())).unwrap();
        assert!(read.parts().all(|part| part == content));
        (fleet.fetched() > STRIPE_BYTES).then_some(())
    });
    for (number, node) in &fleet.nodes {
        let held = [0, 1].map(|place| fleet.share(*number, place, "/hot", content.len()));
        assert_eq!(node.origin_bytes(), held[0] + held[1]);
    }
}

#[test]
fn reads_go_around_a_frozen_node_and_come_back() {
    let site = Site::new();
    let content = site.file("/f", 2 * MIB);
    let fleet = Fleet::listed(&site, site.serve(), 2);
    let mut options = Options::default();
    options.failover_timeout = Duration::from_secs(1);
    options.progress_timeout = Duration::from_hours(1);
    let file = fleet.runtime.block_on(fleet.connect(options).open("/f")).unwrap();
    let read =
        || assert_same(&fleet.runtime.block_on(file.read_at(0, u64::MAX)).unwrap(), &content);
    read();
    fleet.nodes[&1].freeze();
    read();
    assert_eq!(fleet.nodes[&0].origin_bytes(), content.len() as u64);
    fleet.nodes[&1].thaw();
    let served = || fleet.nodes[&1].metric("ringcache_read_bytes_total");
    let before = served();
    wait_for("reads to come back", || {
        read();
        (served() > before + content.len() as u64).then_some(())
    });
}
