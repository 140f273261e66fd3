//! Seeded synthetic workloads through the real policy, against LRU.

use std::ops::Range;

use fastrand::Rng;
use ringcache_engine::cache::{Model, Tally};
use ringcache_engine::{Config, DiskConfig, File, FileId, Passes};

const MIB: u64 = 1 << 20;
const FILE_BYTES: u64 = 1 << 50;
/// In pages of 1 MiB, as are the workloads.
const CAPACITY: u64 = 500;

struct Cache {
    model: Model,
    file: File,
    passes: Passes,
}

impl Cache {
    fn new(pages: u64) -> Self {
        Self::with_budget(pages, None)
    }

    fn with_budget(pages: u64, bytes_per_day: Option<u64>) -> Self {
        let memory_bytes = pages * MIB / 50;
        let disk = DiskConfig { directory: "/unused".into(), bytes: pages * MIB - memory_bytes };
        let mut config = Config::new(vec![disk]);
        (config.memory_bytes, config.write_budget_bytes_per_day) = (memory_bytes, bytes_per_day);
        let model = Model::new(&config).unwrap();
        Self {
            file: model.open(FileId([1; 16]), "/file"),
            model,
            passes: Passes::new(MIB as usize),
        }
    }

    /// Full of pages that were read once.
    fn full() -> Self {
        let mut cache = Self::new(CAPACITY);
        cache.play(1 << 20..(1 << 20) + CAPACITY);
        cache
    }

    fn read(&mut self, range: Range<u64>) {
        self.model.read(&mut self.passes, &self.file, FILE_BYTES, range);
    }

    /// Returns the share of these pages that hit.
    fn play(&mut self, pages: impl IntoIterator<Item = u64>) -> f64 {
        let before = self.tally();
        pages.into_iter().for_each(|page| self.read(page * MIB..(page + 1) * MIB));
        let after = self.tally();
        (after.hit_bytes() - before.hit_bytes()) as f64
            / (after.requested_bytes - before.requested_bytes) as f64
    }

    fn tally(&self) -> Tally {
        self.model.tally()
    }
}

fn lru(pages: &[u64], capacity: u64) -> f64 {
    let mut newest_first = Vec::new();
    let mut hits = 0;
    for &page in pages {
        if let Some(position) = newest_first.iter().position(|&held| held == page) {
            newest_first.remove(position);
            hits += 1;
        }
        newest_first.insert(0, page);
        newest_first.truncate(capacity as usize);
    }
    f64::from(hits) / pages.len() as f64
}

/// Zipf with an exponent of 0.75.
fn zipf(seed: u64, pages: u64, reads: usize) -> Vec<u64> {
    let mut random = Rng::with_seed(seed);
    (0..reads).map(|_| (random.f64().powi(4) * pages as f64) as u64).collect()
}

#[test]
fn skewed_reads_hit_more_than_under_lru_with_half_its_writes() {
    for capacity in [64, 200, CAPACITY] {
        let pages = zipf(1, 30 * capacity, 40 * capacity as usize);
        let mut cache = Cache::new(capacity);
        let (ours, lru) = (cache.play(pages.clone()), lru(&pages, capacity));
        let written = cache.tally().disk_written_bytes as f64 / (pages.len() as u64 * MIB) as f64;
        assert!(ours > lru + 0.02 && written < (1.0 - lru) / 2.0, "{ours} {lru} {written}");
    }
}

#[test]
fn a_loop_larger_than_the_cache_keeps_a_steady_part() {
    for length in [CAPACITY * 3 / 2, CAPACITY * 4] {
        let mut cache = Cache::new(CAPACITY);
        cache.play((0..5).flat_map(|_| 0..length));
        let rate = cache.play((0..10).flat_map(|_| 0..length));
        assert!(rate > 0.75 * CAPACITY as f64 / length as f64, "{rate} of a loop of {length}");
    }
}

#[test]
fn a_scan_in_small_reads_writes_nothing_and_evicts_nothing() {
    let mut cache = Cache::full();
    let before = cache.tally().disk_written_bytes;
    for piece in 0..4 * CAPACITY * 16 {
        cache.read(piece * MIB / 16..(piece + 1) * MIB / 16);
    }
    // The history mistakes about one page in 8,000 for another.
    assert!(cache.tally().disk_written_bytes - before < 5 * MIB);
    assert_eq!(cache.play((1 << 20) + 100..(1 << 20) + 400), 1.0);
}

#[test]
fn scattered_small_reads_of_refused_pages_fetch_only_their_bytes() {
    let mut cache = Cache::full();
    let before = cache.tally().origin_bytes;
    for start in (0..50).flat_map(|page| [page * MIB + 900_000, page * MIB + 5000]) {
        cache.read(start..start + 100);
    }
    assert_eq!(cache.tally().origin_bytes - before, 100 * 100);
}

#[test]
fn a_file_read_twice_is_cached_however_hot_the_rest_is() {
    for (capacity, length) in [(64, 16), (CAPACITY, 10), (CAPACITY, 300), (4000, 2000)] {
        let mut cache = Cache::new(capacity);
        cache.play((0..5).flat_map(|_| 1 << 20..(1 << 20) + capacity));
        cache.play((0..length).chain(0..length));
        let rate = cache.play(0..length);
        assert!(rate >= 0.9, "{rate} of {length} pages in {capacity}");
    }
}

#[test]
fn pages_read_only_twice_are_admitted_at_once_until_that_stops_paying() {
    let mut cache = Cache::full();
    let mut pairs = |pages: Range<u64>| cache.play(pages.flat_map(|page| [page + 100, page]));
    pairs(0..2000);
    let rate = pairs(2000..4000);
    // Refusing first reads would hit nothing, and LRU hits half.
    assert!(rate >= 0.5, "{rate}");

    cache.play(10_000..10_000 + 20 * CAPACITY);
    let before = cache.tally().disk_written_bytes;
    cache.play(50_000..50_000 + CAPACITY);
    assert!(cache.tally().disk_written_bytes - before < 5 * MIB);
}

#[test]
fn a_shifting_working_set_is_followed() {
    let phase =
        |phase| zipf(phase, 2 * CAPACITY, 4000).into_iter().map(move |it| it + phase * 9000);
    let pages: Vec<_> = (0..6).flat_map(phase).collect();
    let (ours, lru) = (Cache::new(CAPACITY).play(pages.clone()), lru(&pages, CAPACITY));
    // Recency is all there is to know here, and this LRU has no headers or spare regions.
    assert!(ours > lru - 0.02, "{ours} against {lru}");
}

#[test]
fn the_write_budget_covers_copies_and_summaries() {
    let mut cache = Cache::with_budget(CAPACITY, Some(10_000 * MIB));
    cache.play(zipf(2, 10 * CAPACITY, 20_000));
    let Tally { disk_written_bytes, copied_bytes, .. } = cache.tally();
    assert!(copied_bytes > 20 * MIB && cache.model.refusals().write_budget > 0);
    assert!((995..1010).contains(&(disk_written_bytes / MIB)), "{disk_written_bytes}");
}

#[test]
fn a_loop_over_small_files_is_admitted_to_a_cache_full_of_large_ones() {
    const BYTES: u64 = 8 << 10;
    let mut cache = Cache::full();
    let files = CAPACITY * MIB * 2 / 5 / (BYTES + 4096);
    let mut pass = || {
        let before = cache.tally().hit_bytes();
        for number in 0..files {
            let id = FileId(u128::from(number).to_le_bytes());
            let file = cache.model.open(id, &format!("/small/{number}"));
            cache.model.read(&mut Passes::new(MIB as usize), &file, BYTES, 0..BYTES);
        }
        (cache.tally().hit_bytes() - before) as f64 / (files * BYTES) as f64
    };
    let rates = [(); 4].map(|()| pass());
    assert!(rates[3] > 0.95, "{rates:?}");
}

#[test]
fn hot_pages_outlast_new_ones_after_a_restart_even_with_a_small_checkpoint() {
    for checkpoint_bytes in [1 << 20, 16 << 10] {
        let mut cache = Cache::new(CAPACITY);
        for round in 0..12 {
            cache.play((0..100).chain(1000 + round * 100..1100 + round * 100));
        }
        cache.model.restart(Some(checkpoint_bytes));
        cache.play((0..2).flat_map(|_| 5000..5200));
        assert_eq!(cache.play(0..100), 1.0, "{checkpoint_bytes}");
    }
}

#[test]
fn without_a_checkpoint_the_old_pages_hit_and_new_ones_get_in() {
    let mut cache = Cache::full();
    cache.model.restart(None);
    assert_eq!(cache.play((1 << 20) + 100..(1 << 20) + 400), 1.0);
    cache.play((0..2).flat_map(|_| 0..100));
    assert_eq!(cache.play(0..100), 1.0);
}
