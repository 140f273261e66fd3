use std::collections::{HashSet, VecDeque};
use std::ops::Range;
use std::time::Duration;

use ringcache_engine::{Group, PageRead};
use ringcache_rules::partition::{Location, folder_of};
use ringcache_rules::shadow::{Config, Feed, File, Model, Report, SIZES, Served, Shadow, Tap};

pub const MIB: u64 = 1 << 20;

/// The simplest policy that is not LRU. Sampling knows nothing of the one that it is given.
struct Fifo {
    held: HashSet<u64>,
    order: VecDeque<(u64, u64)>,
    room: i64,
}

impl Fifo {
    fn new(capacity: u64) -> Self {
        Self { held: HashSet::new(), order: VecDeque::new(), room: capacity as i64 }
    }

    fn access(&mut self, page: u64, bytes: u64) -> bool {
        if !self.held.insert(page) {
            return true;
        }
        self.order.push_back((page, bytes));
        self.room -= bytes as i64;
        while let Some((oldest, bytes)) = self.order.pop_front_if(|_| self.room < 0) {
            self.held.remove(&oldest);
            self.room += bytes as i64;
        }
        false
    }
}

impl Model for Fifo {
    fn read(&mut self, page: u64, bytes: u64, _: Group, _: &PageRead) -> bool {
        self.access(page, bytes)
    }
}

pub struct Observed {
    pub shadow: Shadow,
    feed: Feed,
}

impl Observed {
    pub fn new(capacity_bytes: u64) -> Self {
        let config =
            Config { capacity_bytes, page_bytes: 1 << 20, window: Duration::from_hours(8) };
        let shadow = Shadow::with_model(config, |capacity| Box::new(Fifo::new(capacity)));
        Self { shadow, feed: Feed::new(config) }
    }

    pub fn read(
        &mut self,
        path: &str,
        length: u64,
        version: u32,
        ranges: impl IntoIterator<Item = Range<u64>>,
    ) {
        let location = Location::guess(folder_of(path));
        let tap = Tap::new(File { path, location, length, version, user: "ana" });
        ranges.into_iter().for_each(|range| self.feed.read(0, &tap, range, Served::Passed));
        self.feed.drain(&mut self.shadow);
    }

    pub fn read_whole(&mut self, path: &str, length: u64) {
        self.read(path, length, 0, Some(0..length));
    }
}

fn table<'a>(report: &'a Report, location: &str) -> &'a ringcache_rules::shadow::Prediction {
    &report.tables.iter().find(|table| table.location == location).unwrap().prediction
}

#[test]
fn a_sample_predicts_a_full_simulation_with_pages_of_mixed_sizes() {
    // Large enough that one page in eight is sampled at the real size.
    let capacity = 32_768 * MIB;
    let mut observed = Observed::new(capacity);
    let mut full = [0.5, 2.0].map(|size| (Fifo::new((capacity as f64 * size) as u64), 0));
    let (mut random, mut read, mut distinct) =
        (fastrand::Rng::with_seed(6), 0, std::collections::HashMap::new());
    for _ in 0..15_000 {
        let file = (random.f64().powi(3) * 12_000.0) as u64;
        let length = if file.is_multiple_of(2) { 20 * MIB } else { 100_000 };
        observed.read_whole(&format!("/t/{file}"), length);
        distinct.insert(file, length);
        read += length;
        for ((cache, hits), page) in
            full.iter_mut().zip([0..length.div_ceil(MIB), 0..length.div_ceil(MIB)])
        {
            let bytes = length.min(MIB);
            *hits +=
                page.filter(|page| cache.access(file << 8 | page, bytes)).count() as u64 * bytes;
        }
    }
    let overall = observed.shadow.report().overall;
    for (predicted, (_, hits)) in [overall.hit_rates[1], overall.hit_rates[3]].into_iter().zip(full)
    {
        let actual = hits as f64 / read as f64;
        assert!(actual > 0.2 && (predicted - actual).abs() < 0.02, "{predicted} against {actual}");
    }
    let ratio = overall.working_set_bytes as f64 / distinct.values().sum::<u64>() as f64;
    assert!((ratio - 1.0).abs() < 0.03, "{ratio}");
}

#[test]
fn tables_are_told_apart_and_leave_with_the_window() {
    let mut observed = Observed::new(100 * MIB);
    for round in 0..4 {
        observed.read_whole("/w/d.db/hot/f", 80 * MIB);
        observed.read_whole(&format!("/w/d.db/scan/dt={round}/f"), 10 * MIB);
    }
    let report = observed.shadow.report();
    let (hot, scan) = (table(&report, "/w/d.db/hot"), table(&report, "/w/d.db/scan"));
    assert_eq!((hot.working_set_bytes, hot.hit_rates[3]), (80 * MIB, 0.75));
    assert!(hot.hit_rates[0] < 0.3);
    assert_eq!((scan.working_set_bytes, scan.hit_rates), (40 * MIB, [0.0; SIZES.len()]));

    observed.shadow.advance(Duration::from_hours(7));
    observed.read_whole("/w/d.db/scan/dt=0/f", 10 * MIB);
    assert_eq!(observed.shadow.report().overall.working_set_bytes, 120 * MIB);
    observed.shadow.advance(Duration::from_hours(8));
    let report = observed.shadow.report();
    assert_eq!((report.overall.working_set_bytes, report.overall.read_bytes), (10 * MIB, 10 * MIB));
    assert_eq!(report.traffic.passed_bytes, 370 * MIB);
}

#[test]
fn small_reads_in_one_pass_are_one_use_and_a_new_version_is_a_miss() {
    let mut observed = Observed::new(100 * MIB);
    observed.read("/t/f", 2 * MIB, 0, (0..512).map(|n| n * 4096..(n + 1) * 4096));
    assert_eq!(observed.shadow.report().overall.samples, 2);

    let mut observed = Observed::new(100 * MIB);
    (0..4).for_each(|version| observed.read("/t/f", MIB, version / 2, Some(0..u64::MAX)));
    assert_eq!(observed.shadow.report().overall.hit_rates[2], 0.5);
}

#[test]
fn a_flood_is_counted_but_only_partly_simulated() {
    let mut observed = Observed::new(100 * MIB);
    observed.read_whole("/t/f", 1 << 50);
    let report = observed.shadow.report();
    assert_eq!((report.traffic.passed_bytes, report.overall.hit_rates[2]), (1 << 50, 0.0));
    assert!(report.overall.read_bytes < 1 << 40);
}

#[test]
fn many_quiet_tables_do_not_push_out_a_busy_one() {
    let mut observed = Observed::new(100 * MIB);
    observed.read_whole("/busy/f", 5 * MIB);
    (0..6000).for_each(|n| observed.read_whole(&format!("/t{n}/f"), 1000));
    let report = observed.shadow.report();
    assert!(report.tables.len() <= 2048);
    assert_eq!(report.tables[0].location, "/busy");
}
