//! A partition whose writes take no time, so that only its bookkeeping is measured.

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::Criterion;
use ringcache_engine::format::{Geometry, Superblock, VolumeId};
use ringcache_engine::log::Partition;
use ringcache_engine::{File, FileId, Folders};

const PAGE_BYTES: u32 = 1 << 20;
const FILES: u32 = 10_000;
const PAGES_PER_FILE: u32 = 100;
const PAGES: u32 = FILES * PAGES_PER_FILE;
/// Each of its sixteen partitions has room for all the pages.
const VOLUME_BYTES: u64 = 20 << 40;

pub fn benchmarks(criterion: &mut Criterion) {
    let folders = Folders::default();
    let file = |number: u32| {
        let label = folders.label(&format!("/warehouse/table-{}/part-{number}", number / 100));
        File::new(FileId(u128::from(number).to_le_bytes()), label)
    };
    let files: Vec<_> = (0..FILES).map(file).collect();

    let mut partition = filled(&files, PAGES);
    let mut random = fastrand::Rng::with_seed(1);
    let mut pick = |pages| files[random.usize(..files.len())].key(random.u32(pages));
    criterion.bench_function("index/hit and release", |bencher| {
        bencher.iter(|| {
            let lease = partition.lookup(pick(0..PAGES_PER_FILE)).expect("a hit");
            partition.release(black_box(lease), true);
        });
    });
    criterion.bench_function("index/miss", |bencher| {
        bencher.iter(|| assert!(partition.lookup(pick(PAGES_PER_FILE..u32::MAX)).is_none()));
    });
    drop(partition);

    criterion.bench_function("index/insert and publish", |bencher| {
        bencher.iter_custom(|mut left| {
            let began = Instant::now();
            while left > 0 {
                let pages = left.min(PAGES.into());
                black_box(filled(&files, pages as u32));
                left -= pages;
            }
            began.elapsed()
        });
    });
}

fn filled(files: &[File], pages: u32) -> Partition<()> {
    let geometry = Geometry::plan(VOLUME_BYTES, PAGE_BYTES).expect("a sound size");
    let mut partition =
        Partition::empty(Superblock::new(VolumeId(1), 1, geometry), 0, Default::default());
    for number in 0..pages {
        let file = &files[(number / PAGES_PER_FILE) as usize];
        assert!(partition.insert(file, number % PAGES_PER_FILE, PAGE_BYTES, (), 0));
        while let Some((ticket, _)) = partition.poll(Duration::ZERO) {
            partition.complete(ticket, true);
        }
    }
    partition
}
