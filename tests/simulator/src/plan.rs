//! What a seed decides at the outset. Each seed leaves some faults and requests out altogether:
//! with everything always on, one kind would hide the bugs that only another exposes.

use std::time::Duration;

use fastrand::Rng;
use ringcache_engine::BLOCK_BYTES;
use ringcache_engine::format::Geometry;

pub const DEADLINE: Duration = Duration::from_millis(500);
const WEAK_SPOTS: [(RequestKind, f64); 5] = [
    (RequestKind::Entry, 0.03),
    (RequestKind::SummaryWrite, 0.05),
    (RequestKind::LongSummaryRead, 0.15),
    (RequestKind::PurgeTableWrite, 0.4),
    (RequestKind::Sync, 0.15),
];

/// The worst that happens in a run, which decides what can be demanded of the engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FaultLevel {
    /// Clean stops and `kill -9`.
    Calm,
    /// Also errors, short transfers, stalls and outages. No checksum may fail up to here.
    Failing,
    /// Also power losses. Purges must last up to here.
    PowerCuts,
    /// Also success reported for what did not happen. The bytes must still be right.
    Lying,
}

/// What a request to a disk is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestKind {
    Entry,
    SummaryWrite,
    /// Reading on, in a summary of many blocks.
    LongSummaryRead,
    PurgeTableWrite,
    Sync,
}

/// For each request to a disk.
#[derive(Clone, Copy, Debug, Default)]
pub struct FaultRates {
    /// Slow, but within the deadline, and so no fault.
    pub slow: f64,
    pub error: f64,
    pub short: f64,
    pub stall: f64,
    pub outage: f64,
    pub lost: f64,
    pub torn: f64,
    pub misdirected: f64,
    pub flip: f64,
    /// One kind of request fails far more often. Some defences matter only when two of them do.
    pub weak_spot: Option<(RequestKind, f64)>,
}

/// For each request of a client. The rest are reads.
#[derive(Clone, Copy, Debug)]
pub struct Mix {
    pub overwrite: f64,
    pub rename: f64,
    pub purge: f64,
    pub flush: f64,
    pub cancel: f64,
    pub idle: f64,
}

#[derive(Debug)]
pub struct Plan {
    pub fault_level: FaultLevel,
    pub faults: FaultRates,
    pub mix: Mix,
    pub disks: Vec<Geometry>,
    pub page_bytes: usize,
    pub boots: usize,
    pub requests_per_boot: usize,
    pub max_changes_per_boot: usize,
    pub files: usize,
    pub max_file_pages: usize,
    /// Long names make summaries of many blocks, and overflow the purge table.
    pub folder_bytes: usize,
    /// Otherwise a wide purge would soon make up for a narrow one that was lost.
    pub purges_only_files: bool,
}

impl Plan {
    pub fn new(random: &mut Rng) -> Self {
        let fault_level = pick(
            random,
            [FaultLevel::Calm, FaultLevel::Failing, FaultLevel::PowerCuts, FaultLevel::Lying],
        );
        // Only pages this large are written in pieces, but they are costly to simulate.
        let large = random.u8(..32) == 0;
        let page_bytes = if large { 512 << 10 } else { pick(random, [8 << 10, 16 << 10]) };
        let mut rate = |most: f64| if random.u8(..3) == 0 { 0.0 } else { most * random.f64() };
        let mut mix = Mix {
            overwrite: rate(0.05),
            rename: rate(0.05),
            purge: rate(0.06),
            flush: rate(0.03),
            cancel: rate(0.1),
            idle: rate(0.03),
        };
        let mut faults = FaultRates { slow: rate(0.1), ..FaultRates::default() };
        if fault_level >= FaultLevel::Failing {
            (faults.error, faults.short) = (rate(0.01), rate(0.004));
            (faults.stall, faults.outage) = (rate(0.006), rate(0.001));
        }
        if fault_level == FaultLevel::Lying {
            (faults.lost, faults.torn) = (rate(0.05), rate(0.05));
            (faults.misdirected, faults.flip) = (rate(0.05), rate(0.05));
        }
        if fault_level >= FaultLevel::Failing && random.bool() {
            faults.weak_spot = Some(pick(random, WEAK_SPOTS));
        }
        let long_summaries = matches!(faults.weak_spot, Some((RequestKind::LongSummaryRead, _)));
        let long_tables = random.u8(..8) == 0
            || matches!(
                faults.weak_spot,
                Some((RequestKind::PurgeTableWrite | RequestKind::Sync, _))
            );
        if long_summaries {
            mix.rename = 0.0;
        }
        if long_tables {
            mix.purge = 0.1;
        }
        Self {
            fault_level,
            faults,
            mix,
            disks: (0..random.usize(1..=3)).map(|_| geometry(random, page_bytes, large)).collect(),
            page_bytes,
            boots: random.usize(3..=9),
            requests_per_boot: if large { 40 } else { pick(random, [40, 150, 400]) },
            files: pick(random, [4, 16, 60]),
            max_file_pages: pick(random, [1, 4, 12]),
            folder_bytes: match long_summaries || long_tables {
                true => 1900,
                false => pick(random, [1, 1, 600, 1900]),
            },
            purges_only_files: long_tables,
            max_changes_per_boot: pick(random, [0, 1, 4]),
        }
    }
}

pub fn pick<T: Copy, const N: usize>(random: &mut Rng, choices: [T; N]) -> T {
    choices[random.usize(..N)]
}

pub fn chance(random: &mut Rng, probability: f64) -> bool {
    probability > 0.0 && random.f64() < probability
}

/// The engine would give a volume this small a single partition, but takes any that it finds. With over
/// four regions, it is one that has grown.
fn geometry(random: &mut Rng, page_bytes: usize, large: bool) -> Geometry {
    let pages = if large { 4 } else { random.usize(4..=8) };
    let region_bytes = pages * (page_bytes + BLOCK_BYTES) + Geometry::SUMMARY_ALLOWANCE_BYTES;
    let mut geometry = Geometry {
        volume_bytes: 0,
        page_bytes: page_bytes as u32,
        partitions: if large { 1 } else { random.u32(1..=3) },
        regions: if large { 4 } else { random.u32(4..=6) },
        region_bytes: region_bytes as u32,
        first_regions: 4,
    };
    geometry.volume_bytes = geometry.regions_end() + BLOCK_BYTES as u64;
    geometry
}
