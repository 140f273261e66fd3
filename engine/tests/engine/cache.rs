use std::sync::Arc;

use ringcache_engine::{Engine, IoMode, Keep, Lookup, Prefix, Tier};
use tempfile::tempdir;

use crate::{PAGE, config, content, get, hits, open, put, put_pages};

#[test]
fn any_range_of_any_length_reads_back_after_a_restart() {
    const LENGTHS: [usize; 6] = [1, 4095, 4096, 4097, PAGE - 1, PAGE];
    for io in [None, Some(IoMode::Pread)] {
        let directory = tempdir().unwrap();
        let mut config = config(&[directory.path()]);
        config.io = io;
        Engine::open(&config).unwrap().block_on(async |core| {
            for (page, bytes) in (0..).zip(LENGTHS) {
                put(&core, &open(&core, 1, "/a"), page, bytes, Keep::Disk).await;
            }
        });
        config.cores = 3;
        Engine::open(&config).unwrap().block_on(async |core| {
            let (file, share) = (open(&core, 1, "/a"), core.store().user_share());
            for (page, bytes) in (0..).zip(LENGTHS) {
                let whole = content(&file, page, bytes);
                for range in [0..1, 0..PAGE, 4090..4100, 5000..70_000, bytes - 1..PAGE, bytes..PAGE]
                {
                    let expected = &whole[range.start.min(bytes)..range.end.min(bytes)];
                    let Lookup::Hit(slice, Tier::Disk) =
                        core.read(&share, &file, page, range).await
                    else {
                        panic!("page {page} is not on disk");
                    };
                    assert_eq!((&*slice, slice.crc32()), (expected, crc32fast::hash(expected)));
                }
            }
            assert_eq!(core.store().stats().checksum_failures, 0);
        });
    }
}

#[test]
fn reclaim_keeps_hit_pages_and_drops_the_rest() {
    let directory = tempdir().unwrap();
    Engine::open(&config(&[directory.path()])).unwrap().block_on(async |core| {
        let (old, churn) = (open(&core, 1, "/old"), open(&core, 2, "/churn"));
        // With hit pages in every region, room can only be made by copying.
        for (file, pages) in [(&old, 40), (&churn, 280)] {
            for first in (0..pages).step_by(4) {
                put_pages(&core, file, first..first + 1).await;
                get(&core, file, first).await.unwrap();
                put_pages(&core, file, first + 1..first + 4).await;
            }
        }
        let left: Vec<_> = (0..40).filter(|&page| core.store().on_disk(old.key(page))).collect();
        assert!(left.iter().copied().eq((0..40).step_by(4)), "{left:?}");
        assert_eq!(hits(&core, &old, 0..40).await, 10);
        assert!(core.store().stats().copied_bytes >= 10 * PAGE as u64);
    });
}

#[test]
fn an_outdated_version_is_reclaimed_before_older_live_pages() {
    let directory = tempdir().unwrap();
    Engine::open(&config(&[directory.path()])).unwrap().block_on(async |core| {
        let (oldest, first) = (open(&core, 1, "/oldest"), open(&core, 2, "/changes"));
        put_pages(&core, &oldest, 0..100).await;
        put_pages(&core, &first, 0..120).await;
        let second = open(&core, 3, "/changes");
        assert_eq!(hits(&core, &first, 0..120).await, 0);
        put_pages(&core, &second, 0..120).await;
        assert_eq!(hits(&core, &oldest, 0..100).await + hits(&core, &second, 0..120).await, 220);
    });
}

#[test]
fn a_renamed_file_stays_warm_and_is_purged_by_its_new_name() {
    let directory = tempdir().unwrap();
    let config = config(&[directory.path()]);
    Engine::open(&config).unwrap().block_on(async |core| {
        put_pages(&core, &open(&core, 1, "/staging/a"), 0..6).await;
        assert_eq!(hits(&core, &open(&core, 1, "/table/a"), 0..6).await, 6);
    });
    Engine::open(&config).unwrap().block_on(async |core| {
        let folders = core.store().folders_on_disk();
        let usage: Vec<_> = folders.iter().map(|it| (it.path(), it.disk_bytes())).collect();
        assert_eq!(usage, [("/table", 6 * PAGE as u64)]);
        assert_eq!(core.purge(Prefix::new("/staging")).await.evicted.disk_bytes, 0);
        assert_eq!(core.purge(Prefix::new("/table")).await.evicted.disk_bytes, 6 * PAGE as u64);
    });
}

#[test]
fn a_purge_erases_what_a_power_cut_left_in_the_room_of_another_page() {
    let directory = tempdir().unwrap();
    let config = config(&[directory.path()]);
    let volume = directory.path().join(ringcache_engine::VOLUME_FILE);
    let engine = Engine::open(&config).unwrap();
    let torn = engine.block_on(async |core| {
        let file = open(&core, 1, "/kept");
        put_pages(&core, &file, 0..3).await;
        crate::content(&file, 1, 4096)
    });
    let (mut image, secret) = (std::fs::read(&volume).unwrap(), [0x5e; 4096]);
    drop(engine);
    image.chunks_mut(4096).find(|block| **block == torn).unwrap().copy_from_slice(&secret);
    std::fs::write(&volume, image).unwrap();

    // A clean stop in between vouches only for its own writes.
    drop(Engine::open(&config).unwrap());
    Engine::open(&config).unwrap().block_on(async move |core| {
        assert!(core.purge(Prefix::new("/secret")).await.durable);
        assert!(std::fs::read(&volume).unwrap().chunks(4096).all(|block| block != secret));
        assert_eq!(hits(&core, &open(&core, 1, "/kept"), 0..3).await, 2);
    });
}

#[test]
fn reclaim_does_not_copy_what_a_power_cut_left_behind_the_end_of_a_page() {
    let directory = tempdir().unwrap();
    let config = config(&[directory.path()]);
    let volume = directory.path().join(ringcache_engine::VOLUME_FILE);
    let kept = Engine::open(&config).unwrap().block_on(async |core| {
        let file = open(&core, 1, "/pinned/f");
        put(&core, &file, 0, 512, Keep::Disk).await;
        content(&file, 0, 512)
    });
    let (mut image, secret) = (std::fs::read(&volume).unwrap(), [0x5e; 512]);
    let block = image.chunks_mut(4096).find(|block| block.starts_with(&kept)).unwrap();
    block[512..1024].copy_from_slice(&secret);
    std::fs::write(&volume, image).unwrap();

    Engine::open(&config).unwrap().block_on(async move |core| {
        core.store().set_pinned(Some(Arc::new(|label| label.folder().path() == "/pinned")));
        put_pages(&core, &open(&core, 2, "/churn"), 0..400).await;
        assert!(core.store().stats().copied_bytes > 0);
        assert_eq!(hits(&core, &open(&core, 1, "/pinned/f"), 0..1).await, 1);
        assert!(core.purge(Prefix::new("/secret")).await.durable);
        assert!(std::fs::read(&volume).unwrap().chunks(512).all(|sector| sector != secret));
    });
}

#[test]
fn disks_come_and_go_and_catch_up_on_purges() {
    let [a, b] = [tempdir().unwrap(), tempdir().unwrap()];
    let (both, only_a) = (config(&[b.path(), a.path()]), config(&[a.path()]));
    Engine::open(&only_a).unwrap().block_on(async |core| {
        put_pages(&core, &open(&core, 1, "/early"), 0..20).await;
    });
    Engine::open(&both).unwrap().block_on(async |core| {
        assert_eq!(hits(&core, &open(&core, 1, "/early"), 0..20).await, 20);
        put_pages(&core, &open(&core, 2, "/kept"), 0..50).await;
        put_pages(&core, &open(&core, 3, "/purged"), 0..50).await;
    });
    Engine::open(&only_a).unwrap().block_on(async |core| {
        let on_a = hits(&core, &open(&core, 2, "/kept"), 0..50).await;
        assert!((1..50).contains(&on_a), "{on_a} of 50 pages went to one of two disks");
        assert!(core.purge(Prefix::new("/purged")).await.durable);
    });
    Engine::open(&both).unwrap().block_on(async |core| {
        assert_eq!(hits(&core, &open(&core, 2, "/kept"), 0..50).await, 50);
        assert_eq!(hits(&core, &open(&core, 3, "/purged"), 0..50).await, 0);
    });
}

#[test]
fn a_scan_does_not_flush_hot_pages_from_memory() {
    let mut config = config(&[]);
    config.memory_tier = true;
    Engine::open(&config).unwrap().block_on(async |core| {
        let (hot, scan) = (open(&core, 1, "/hot"), open(&core, 2, "/scan"));
        for page in 0..50 {
            put(&core, &hot, page, PAGE, Keep::Memory).await;
            get(&core, &hot, page).await.unwrap();
        }
        for page in 0..1000 {
            put(&core, &scan, page, PAGE, Keep::Memory).await;
        }
        assert_eq!(hits(&core, &hot, 0..50).await, 50);
    });
}

#[test]
fn the_memory_tier_gives_way_to_io() {
    let mut config = config(&[]);
    config.memory_tier = true;
    Engine::open(&config).unwrap().block_on(async |core| {
        let file = open(&core, 1, "/small");
        for page in 0..8000 {
            put(&core, &file, page, 4096, Keep::Memory).await;
        }
        let mut all = Vec::new();
        for _ in 0..core.store().stats().arena_bytes as usize / PAGE {
            all.push(core.store().reserve(&file, 0, PAGE, Keep::Nothing).await);
        }
        assert_eq!(core.store().stats().memory_tier_bytes, 0);
    });
}
