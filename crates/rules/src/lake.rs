//! Made-up days of a data lake's reads, to the scale of a cache. The same seed gives the same reads.

use std::ops::Range;

use fastrand::Rng;

use crate::trace::TraceRead;

const MIB: u64 = 1 << 20;
const FOOTER_BYTES: u64 = 16 << 10;
/// A row group is a MiB, with so many columns of one size.
const COLUMNS: u64 = 8;
const MAX_SMALL_FILES_A_DAY: u64 = 20_000;
/// The first day's partition. Backfills read earlier ones.
const FIRST_DAY: u64 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A new partition each day, read whole a few times.
    Daily,
    /// A small table that every query joins.
    Dimensions,
    /// A new partition each day, of which each query reads the footers and one column.
    Columns,
    /// A new partition each day, in files of 4 to 60 KiB.
    SmallFiles,
    /// Twice the capacity a day, read once.
    Etl,
    /// Daily partitions, and every fourth day one pass over a capacity of that table's old ones.
    Backfill,
    /// Skewed reads of a working set that is replaced every fourth day.
    Shift,
    /// All of them.
    Mix,
}

impl Shape {
    pub const ALL: [(&str, Self); 8] = [
        ("daily", Self::Daily),
        ("dimensions", Self::Dimensions),
        ("columns", Self::Columns),
        ("small-files", Self::SmallFiles),
        ("etl", Self::Etl),
        ("backfill", Self::Backfill),
        ("shift", Self::Shift),
        ("mix", Self::Mix),
    ];
}

pub struct Lake {
    shape: Shape,
    capacity_bytes: u64,
    random: Rng,
    day: u64,
    visits: Vec<Visit>,
}

/// One open of one file.
struct Visit {
    /// In days.
    time: f64,
    path: String,
    length: u64,
    /// `None` is all of them.
    column: Option<u64>,
}

/// The files of one folder.
struct Files {
    folder: String,
    count: u64,
    /// The mean.
    bytes: u64,
}

impl Lake {
    pub fn new(shape: Shape, capacity_bytes: u64, seed: u64) -> Self {
        let random = Rng::with_seed(seed);
        Self { shape, capacity_bytes, random, day: FIRST_DAY, visits: Vec::new() }
    }

    /// Gives the next day's reads, in order.
    pub fn day<E>(&mut self, mut each: impl FnMut(&TraceRead) -> Result<(), E>) -> Result<(), E> {
        let has = |shape| [shape, Shape::Mix].contains(&self.shape);
        let plans = [
            (has(Shape::Daily) || has(Shape::Backfill), Self::daily as fn(&mut Self)),
            (has(Shape::Dimensions), Self::dimensions),
            (has(Shape::Columns), Self::columns),
            (has(Shape::SmallFiles), Self::small_files),
            (has(Shape::Etl), Self::etl),
            (has(Shape::Backfill), Self::backfill),
            (has(Shape::Shift), Self::shift),
        ];
        plans.into_iter().filter(|(wanted, _)| *wanted).for_each(|(_, plan)| plan(self));
        self.day += 1;
        self.visits.sort_by(|a, b| a.time.total_cmp(&b.time));
        for visit in self.visits.drain(..) {
            for Range { start, end } in visit.ranges() {
                let (file, file_length) = (&visit.path, visit.length);
                each(&TraceRead { file, file_length, offset: start, length: end - start })?;
            }
        }
        Ok(())
    }

    fn daily(&mut self) {
        let files = self.files(format!("events/dt={}", self.day), [0.3; 2]);
        (0..self.random.u32(2..=4)).for_each(|_| self.query(&files, 0.05, None));
    }

    fn dimensions(&mut self) {
        let files = self.files("customers".into(), [0.4, 0.2]);
        (0..self.random.u32(3..=6)).for_each(|_| self.query(&files, 0.02, None));
    }

    fn columns(&mut self) {
        let files = self.files(format!("clicks/dt={}", self.day), [0.3, 0.1]);
        for _ in 0..self.random.u32(3..=5) {
            let column = self.random.u64(..COLUMNS);
            self.query(&files, 0.05, Some(column));
        }
    }

    fn small_files(&mut self) {
        let bytes = 32 << 10;
        let count = (self.share([0.2, 0.03]) / bytes).clamp(1, MAX_SMALL_FILES_A_DAY);
        let files = Files { folder: format!("logs/dt={}", self.day), count, bytes };
        (0..self.random.u32(2..=4)).for_each(|_| self.query(&files, 0.05, None));
    }

    fn etl(&mut self) {
        let files = self.files(format!("staging/dt={}", self.day), [2.0; 2]);
        self.query(&files, 1.0, None);
    }

    fn backfill(&mut self) {
        if self.day % 4 == 3 {
            for part in 0..4 {
                let day = (FIRST_DAY - 1).saturating_sub(self.day - FIRST_DAY + part);
                let files = self.files(format!("events/dt={day}"), [0.25; 2]);
                self.query(&files, 0.1, None);
            }
        }
    }

    fn shift(&mut self) {
        let files = self.files(format!("orders/set-{}", self.day / 4), [0.7, 0.2]);
        for _ in 0..3 * files.count {
            let (time, popular) = (self.random.f64(), self.random.f64().powi(2));
            self.visit(&files, (popular * files.count as f64) as u64, time, None);
        }
    }

    /// Of the capacity: the first for a shape on its own, the second in the mix.
    fn share(&self, shares: [f64; 2]) -> u64 {
        (self.capacity_bytes as f64 * shares[usize::from(self.shape == Shape::Mix)]) as u64
    }

    fn files(&self, folder: String, shares: [f64; 2]) -> Files {
        let bytes = (self.capacity_bytes / 256).clamp(4 * MIB, 1024 * MIB);
        Files { folder, count: (self.share(shares) / bytes).max(1), bytes }
    }

    /// Reads every file, some time in the day.
    fn query(&mut self, files: &Files, days: f64, column: Option<u64>) {
        let start = self.random.f64() * (1.0 - days);
        for number in 0..files.count {
            let time = start + days * self.random.f64();
            self.visit(files, number, time, column);
        }
    }

    fn visit(&mut self, files: &Files, number: u64, time: f64, column: Option<u64>) {
        let path = format!("/lake/sales.db/{}/part-{number}", files.folder);
        let spread = files.bytes / 8 * 7;
        let length =
            files.bytes - spread + xxhash_rust::xxh3::xxh3_64(path.as_bytes()) % (2 * spread);
        self.visits.push(Visit { time, path, length, column });
    }
}

impl Visit {
    /// The footer first, as Parquet is read.
    fn ranges(&self) -> Vec<Range<u64>> {
        let body = self.length - FOOTER_BYTES.min(self.length / 4);
        let Some(column) = self.column else { return vec![body..self.length, 0..body] };
        let starts = (column * MIB / COLUMNS..body).step_by(MIB as usize);
        let chunks = starts.map(|start| start..body.min(start + MIB / COLUMNS));
        std::iter::once(body..self.length).chain(chunks).collect()
    }
}
