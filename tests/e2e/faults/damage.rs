//! Somebody else changes the cache's files.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use ringcache_engine::VOLUME_FILE;
use ringcache_testkit::wait_for;

use super::{
    CHECKSUM_FAILURES, PAGE, assert_logged, fetched_for, pages_on, small, volume_in,
    wait_for_health, with_on_disk,
};
use crate::site::{MIB, Site, assert_same, entries};

#[test]
fn a_flipped_bit_under_a_small_read_costs_one_refetch_and_one_counted_failure() {
    let site = Site::new();
    let content = site.file("/f", 4 * PAGE);
    let server = with_on_disk(&small(&site), "/f");
    let block = PAGE + 5 * 4096;
    let volume = fs::read(site.path("cache").join(VOLUME_FILE)).unwrap();
    let found = volume.chunks(4096).position(|held| held == &content[block..][..4096]).unwrap();
    let flipped = [content[block + 1234] ^ 0x10];
    volume_in(&site.path("cache")).write_all_at(&flipped, found as u64 * 4096 + 1234).unwrap();

    let start = block + 1201;
    for _again in 0..3 {
        assert_same(&server.cat_range("/f", start as u64, 77), &content[start..start + 77]);
        assert_eq!((server.origin_bytes(), server.metric(CHECKSUM_FAILURES)), (PAGE as u64, 1));
    }
    assert_logged(&server, "checksum failure 1");
    server.stop();
    let server = small(&site).start();
    assert_eq!((fetched_for(&server, "/f", &content), server.metric(CHECKSUM_FAILURES)), (0, 0));
}

/// Flipped bits, noise, zeros, and good blocks in wrong places, in every file.
fn damage(directory: &Path, random: &mut fastrand::Rng) {
    for path in entries(directory).into_iter().filter(|path| path.is_file()) {
        let file = File::options().read(true).write(true).open(path).unwrap();
        let length = file.metadata().unwrap().len();
        for _ in 0..if length > 0 { 80 } else { 0 } {
            let span = random.u64(1..=length.min(PAGE as u64));
            let [mut from, mut to] = [(); 2].map(|()| random.u64(..=length - span));
            let mut bytes = vec![0; span as usize];
            match random.u8(..4) {
                0 => random.fill(&mut bytes),
                1 => {
                    (from, to) = (from / 4096 * 4096, to / 4096 * 4096);
                    file.read_exact_at(&mut bytes, from).unwrap();
                }
                2 => {
                    file.read_exact_at(&mut bytes, to).unwrap();
                    bytes[0] ^= 1 << random.u8(..8);
                }
                _ => {}
            }
            file.write_all_at(&bytes, to).unwrap();
        }
    }
}

#[test]
fn random_damage_running_or_stopped_costs_only_the_pages_that_it_hits() {
    let site = Site::new();
    let mut files = vec![("/large".to_owned(), site.file("/large", 20 * MIB + 7))];
    for number in 1..6 {
        let path = format!("/small/{number}");
        files.push((path.clone(), site.file(&path, number * number * 7001)));
    }
    let total: usize = files.iter().map(|(_, content)| content.len()).sum();
    let (serve, mut random) = (small(&site), fastrand::Rng::with_seed(3));
    for running in [true, false, true, false] {
        let mut server = with_on_disk(&serve, "/");
        if running {
            damage(&site.path("cache"), &mut random);
        } else {
            server.stop();
            damage(&site.path("cache"), &mut random);
            server = serve.start();
        }
        files.iter().for_each(|(path, content)| assert_same(&server.cat(path), content));
        assert!(server.metric(CHECKSUM_FAILURES) > 0);
        assert!(server.origin_bytes() < total as u64);
        assert_eq!(server.metric("ringcache_disk_healthy"), 1);
    }
}

#[test]
fn a_volume_that_is_deleted_serves_on_and_the_next_start_makes_another() {
    let site = Site::new();
    let (old, new) = (site.file("/old", 3 * MIB), site.file("/new", 3 * MIB));
    let server = with_on_disk(&small(&site), "/old");
    fs::remove_dir_all(site.path("cache")).unwrap();
    assert_eq!(fetched_for(&server, "/old", &old), 0);
    assert_eq!(fetched_for(&server, "/new", &new), new.len());
    server.stop();
    let server = small(&site).start();
    assert_eq!(fetched_for(&server, "/old", &old), old.len());
    wait_for("the pages to reach the new volume", || (pages_on(&server, 0) == 24).then_some(()));
}

#[test]
fn a_volume_that_is_emptied_while_running_goes_offline_and_is_used_again() {
    let site = Site::new();
    let content = site.file("/f", 3 * MIB);
    let server = with_on_disk(&small(&site), "/f");
    volume_in(&site.path("cache")).set_len(0).unwrap();
    assert_eq!(fetched_for(&server, "/f", &content), content.len());
    assert_logged(&server, "is offline");
    wait_for_health(&server, 0, true);
    let later = site.file("/later", MIB);
    server.warm("/later");
    server.kill();
    let server = small(&site).start();
    assert_eq!(fetched_for(&server, "/later", &later), 0);
    assert_same(&server.cat("/f"), &content);
}
