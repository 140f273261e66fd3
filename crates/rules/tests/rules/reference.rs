//! What the policy is measured against, in the tests and the benchmarks alike.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;

use ringcache_engine::Passes;
use ringcache_rules::lake::{Lake, Shape};
use ringcache_rules::replay::Replay;
use ringcache_rules::trace::{Readers, TraceRead};

const PAGE_BYTES: u64 = 1 << 20;
/// A table's habit has shown after so many days, and the figures are of the rest.
const LEARNING_DAYS: u32 = 3;

/// In bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Figures {
    pub requested: u64,
    pub hit: u64,
    pub origin: u64,
    pub written: u64,
}

impl Figures {
    /// In percent of the requested bytes.
    pub fn percent(&self, bytes: u64) -> f64 {
        100.0 * bytes as f64 / self.requested as f64
    }

    pub fn hits(&self) -> f64 {
        self.percent(self.hit)
    }
}

pub trait Cache {
    fn read(&mut self, read: &TraceRead);
    fn figures(&self) -> Figures;
    fn restart(&mut self);
}

/// With the room for a checkpoint that a node of its size has.
pub struct Ours(pub Replay, usize);

impl Ours {
    pub fn new(capacity_bytes: u64) -> Self {
        let config = Replay::config(capacity_bytes, None);
        Self(Replay::new(&config).unwrap(), config.disks[0].spare_bytes() as usize / 3)
    }
}

impl Cache for Ours {
    fn read(&mut self, read: &TraceRead) {
        self.0.read(read);
    }

    fn figures(&self) -> Figures {
        let tally = self.0.model.tally();
        let (origin, written) = (tally.origin_bytes, tally.disk_written_bytes);
        Figures { requested: tally.requested_bytes, hit: tally.hit_bytes(), origin, written }
    }

    fn restart(&mut self) {
        self.0.model.restart(Some(self.1));
    }
}

/// It fetches and writes whole pages, and has no overhead.
#[derive(Default)]
pub struct Lru {
    room: i64,
    last_uses: HashMap<(u128, u64), u64>,
    by_use: BTreeMap<u64, ((u128, u64), u64)>,
    uses: u64,
    readers: Readers<Passes>,
    figures: Figures,
}

impl Lru {
    pub fn new(capacity_bytes: u64) -> Self {
        Self { room: capacity_bytes as i64, ..Self::default() }
    }
}

impl Cache for Lru {
    fn read(&mut self, read: &TraceRead) {
        let (range, version) = (read.range(), read.version());
        let passes = self.readers.of(read, || Passes::new(PAGE_BYTES as usize));
        for page in range.start / PAGE_BYTES..range.end.div_ceil(PAGE_BYTES) {
            let start = page * PAGE_BYTES;
            let bytes = PAGE_BYTES.min(read.file_length - start);
            let (from, to) = (range.start.saturating_sub(start), bytes.min(range.end - start));
            let pass = passes.read(page as u32, bytes as usize, from as usize..to as usize);
            self.figures.requested += to - from;
            self.uses += 1;
            self.by_use.insert(self.uses, ((version, page), bytes));
            if let Some(before) = self.last_uses.insert((version, page), self.uses) {
                self.by_use.remove(&before);
                self.figures.hit += if pass.has_missed { 0 } else { to - from };
                continue;
            }
            passes.note_miss(page as u32);
            self.figures.origin += bytes;
            self.room -= bytes as i64;
            while self.room < 0 {
                let (_, (oldest, bytes)) = self.by_use.pop_first().unwrap();
                self.last_uses.remove(&oldest);
                self.room += bytes as i64;
            }
        }
    }

    fn figures(&self) -> Figures {
        Figures { written: self.figures.origin, ..self.figures }
    }

    fn restart(&mut self) {}
}

#[derive(Clone, Copy)]
pub struct Days {
    pub shape: Shape,
    pub capacity_bytes: u64,
    pub seed: u64,
    pub count: u32,
}

impl Days {
    /// Reads that `denies` picks go past the cache. It restarts in the middle of `restart_day`.
    pub fn play(
        self,
        mut cache: impl Cache,
        denies: impl Fn(&str) -> bool,
        restart_day: Option<u32>,
    ) -> Figures {
        let mut lake = Lake::new(self.shape, self.capacity_bytes, self.seed);
        let (mut before, mut passed, mut rows_a_day) = (Figures::default(), 0, 0);
        for day in 0..self.count {
            if day == LEARNING_DAYS {
                (before, passed) = (cache.figures(), 0);
            }
            let mut rows = 0;
            let Ok(()) = lake.day::<Infallible>(|read| {
                rows += 1;
                if restart_day == Some(day) && rows == rows_a_day / 2 {
                    cache.restart();
                }
                if denies(read.file) {
                    passed += read.length
                } else {
                    cache.read(read)
                }
                Ok(())
            });
            rows_a_day = rows;
        }
        let after = cache.figures();
        Figures {
            requested: after.requested - before.requested + passed,
            hit: after.hit - before.hit,
            origin: after.origin - before.origin + passed,
            written: after.written - before.written,
        }
    }

    /// The most hits under rules that deny the ETL's input and the backfills, and any of the tables
    /// that gain least for their room, with either policy behind them.
    pub fn best_rules(self) -> f64 {
        let is_backfill = |path: &str| path.contains("/events/dt=9");
        let hits = |also: &[&str]| {
            let denies = |path: &str| {
                is_backfill(path)
                    || path.contains("/staging/")
                    || also.iter().any(|it| path.contains(it))
            };
            let lru = self.play(Lru::new(self.capacity_bytes), denies, None);
            lru.hits().max(self.play(Ours::new(self.capacity_bytes), denies, None).hits())
        };
        [&[][..], &["/clicks/"], &["/clicks/", "/logs/"]].into_iter().map(hits).fold(0.0, f64::max)
    }
}
