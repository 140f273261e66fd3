//! What a change of settings keeps.

use std::fs;
use std::os::unix::fs::FileExt;

use ringcache_engine::VOLUME_FILE;
use ringcache_engine::format::{Geometry, VERSION};

use super::{
    PAGE, assert_logged, fetched_for, pages_on, small, volume_in, wait_for_health, with_on_disk,
};
use crate::site::{MIB, Site, assert_same, entries, ringcache};

#[test]
fn new_cores_and_memory_keep_every_page() {
    let site = Site::new();
    let content = site.file("/f", 4 * MIB);
    // Large enough for two partitions, which then change hands.
    let serve = small(&site).set("--cache", site.cache("cache", "2100MiB"));
    with_on_disk(&serve.clone().set("--cores", 2), "/f").stop();
    for (cores, memory) in [(1, "200MiB"), (5, "16MiB")] {
        let server = serve.clone().set("--cores", cores).set("--memory", memory).start();
        assert_logged(&server, "32 pages are on disk");
        assert_eq!(fetched_for(&server, "/f", &content), 0);
    }
}

#[test]
fn a_disk_that_is_added_or_removed_leaves_the_others_warm() {
    let site = Site::new();
    let (first, second) = (site.file("/first", 4 * MIB), site.file("/second", 6 * MIB));
    let one = small(&site);
    with_on_disk(&one, "/first").stop();

    let server = one.clone().also("--cache", site.cache("added", "32MiB")).start();
    assert_eq!(fetched_for(&server, "/first", &first), 0);
    server.warm("/second");
    let on_added = pages_on(&server, 1);
    assert!((1..48).contains(&on_added), "{on_added} pages");
    server.stop();

    let server = one.start();
    assert_eq!(fetched_for(&server, "/first", &first), 0);
    assert_eq!(fetched_for(&server, "/second", &second), on_added * PAGE);
}

#[test]
fn a_smaller_size_or_a_new_page_size_or_lost_superblocks_start_cold_and_say_why() {
    let site = Site::new();
    let content = site.file("/f", 2 * MIB);
    let larger = small(&site).set("--cache", site.cache("cache", "40MiB"));
    let other_pages = small(&site).set("--page-size", "256KiB");
    with_on_disk(&larger, "/f").stop();
    let assert_cold = |serve: &ringcache_testkit::Serve, reason: &str| {
        let server = serve.start();
        assert_logged(&server, &format!("starts cold: {reason}"));
        assert_eq!(fetched_for(&server, "/f", &content), content.len());
        server.stop();
        let server = serve.start();
        assert!(!server.log().contains("cold"));
        assert_eq!(fetched_for(&server, "/f", &content), 0);
    };
    assert_cold(&small(&site), "its size has changed");
    assert_cold(&other_pages, "the page size has changed");

    let volume = volume_in(&site.path("cache"));
    for offset in Geometry::superblock_offsets(volume.metadata().unwrap().len()) {
        volume.write_all_at(&[0x5a; 4096], offset).unwrap();
    }
    assert_cold(&other_pages, "both copies of its superblock are damaged");
}

#[test]
fn a_newer_format_is_refused_untouched_whatever_the_settings() {
    let site = Site::new();
    site.file("/f", MIB);
    with_on_disk(&small(&site), "/f").stop();
    let volume = volume_in(&site.path("cache"));
    for offset in Geometry::superblock_offsets(volume.metadata().unwrap().len()) {
        // The version follows the magic number and the checksum.
        volume.write_all_at(&(VERSION + 1).to_le_bytes(), offset + 12).unwrap();
    }
    let paths = entries(&site.path("cache"));
    assert!(paths.contains(&site.path("cache").join(VOLUME_FILE)));
    let before: Vec<_> = paths.iter().map(|path| fs::read(path).unwrap()).collect();
    for size in ["32MiB", "48MiB"] {
        let refusal = small(&site).set("--cache", site.cache("cache", size)).refusal();
        refusal.assert_fails(1, &["newer", "untouched", "upgrade"]);
    }
    for (path, before) in paths.iter().zip(before) {
        assert_same(&fs::read(path).unwrap(), &before);
    }
}

#[test]
fn a_volume_that_grows_keeps_its_pages_and_fills_its_new_room() {
    // With one partition and with two.
    for sizes in [["32MiB", "48MiB", "100MiB"], ["2100MiB", "2200MiB", "2300MiB"]] {
        let site = Site::new();
        let (mut files, mut capacity) = (Vec::new(), 0);
        for size in sizes {
            let server = small(&site).set("--cache", site.cache("cache", size)).start();
            let now = server.status()["disks"][0]["capacity_bytes"].as_u64().unwrap();
            assert!(std::mem::replace(&mut capacity, now) < now);
            files.push((format!("/{size}"), site.file(&format!("/{size}"), 20 * MIB)));
            server.warm(&format!("/{size}"));
            for (path, content) in &files {
                assert_eq!(fetched_for(&server, path, content), 0, "{path} at {size}");
            }
            server.stop();
        }
        let directory = site.path("cache").display().to_string();
        let found = ringcache(&["verify", &directory, "--json"]).json();
        assert_eq!(found["volume"]["format"], 2, "{found}");
    }
}

#[test]
fn a_volume_that_was_emptied_under_a_node_starts_cold() {
    let site = Site::new();
    let content = site.file("/f", 2 * MIB);
    small(&site).start().stop();
    let volume = volume_in(&site.path("cache"));
    volume.set_len(0).unwrap();
    volume.write_all_at(&content, 5 * MIB as u64).unwrap();
    assert_eq!(fetched_for(&small(&site).start(), "/f", &content), content.len());

    // Zeros that were written are somebody else's.
    fs::write(site.path("cache").join(VOLUME_FILE), [&[0; MIB][..], &content].concat()).unwrap();
    small(&site).refusal().assert_fails(1, &["not created by ringcache"]);
}

#[test]
fn a_disk_that_is_not_mounted_is_not_made_and_joins_once_it_is() {
    let site = Site::new();
    let alone = small(&site).set("--cache", site.cache("nvme/cache", "32MiB"));
    alone.refusal().assert_fails(1, &["parent", "mount"]);
    let server = small(&site).also("--cache", site.cache("nvme/cache", "32MiB")).start();
    wait_for_health(&server, 1, false);
    assert!(!site.path("nvme").exists());

    fs::create_dir(site.path("nvme")).unwrap();
    wait_for_health(&server, 1, true);
    site.file("/f", 4 * MIB);
    server.warm("/f");
    assert!(pages_on(&server, 1) > 0);
}
