//! A synthetic warehouse, described in `docs/advisor.md`. Advice comes from one week, and each
//! policy then plays the next from an empty cache.

use std::collections::{BTreeMap, HashMap};

use fastrand::Rng;
use ringcache_rules::advisor::{Advice, AuditLog};
use ringcache_rules::partition::{Location, folder_of};
use ringcache_rules::rules::{Decision, RuleSet};
use ringcache_rules::trace::{TraceRead, TraceWriter};

use crate::replay::{advise, replay};
use crate::{MIB, Outcome, audit_log};

const FILE_BYTES: u64 = 4 * MIB;
const FACTS: usize = 60;
const DIMENSIONS: usize = 20;
const QUERIES_A_DAY: usize = 1000;
/// The number of the newest partition when the first week starts.
const FIRST_DAY: u32 = 365;

struct Read {
    path: String,
    today: u32,
}

/// Index 0 is the likeliest, as by Zipf's law with exponent 1.
fn zipf(random: &mut Rng, count: usize) -> usize {
    let mut left = random.f64() * (1..=count).map(|rank| 1.0 / rank as f64).sum::<f64>();
    let found = (0..count).find(|index| {
        left -= 1.0 / (index + 1) as f64;
        left < 0.0
    });
    found.unwrap_or(0)
}

fn week(number: u32) -> Vec<Read> {
    let mut random = Rng::with_seed(number.into());
    let mut reads = Vec::new();
    for today in (0..7).map(|day| FIRST_DAY + 7 * number + day) {
        let mut scan = |folder: String, files: usize| {
            reads
                .extend((0..files).map(|file| Read { path: format!("/w/{folder}/{file}"), today }));
        };
        for query in 0..QUERIES_A_DAY {
            let (table, days) = match random.u32(..100) {
                0..85 => {
                    (zipf(&mut random, FACTS), today - [0, 0, 1, 2, 6][random.usize(..5)]..=today)
                }
                85..95 => {
                    let start = random.u32(..today - 30);
                    (random.usize(..FACTS), start..=start + random.u32(..30))
                }
                // A staging table is written, read by two steps of a job, and never again.
                _ => {
                    let folder = format!("staging.db/s{}/run={today}{query:04}", query % 10);
                    (0..2).for_each(|_| scan(folder.clone(), 20));
                    continue;
                }
            };
            days.for_each(|day| scan(format!("facts.db/f{table}/day={day}"), 2 + table * 7 % 9));
            let dimension = zipf(&mut random, DIMENSIONS);
            scan(format!("dimensions.db/d{dimension}"), 1 + dimension % 4);
        }
    }
    reads
}

fn trace<'a>(reads: impl IntoIterator<Item = &'a Read>) -> Outcome<Vec<u8>> {
    let mut writer = TraceWriter::new(Vec::new())?;
    for Read { path, .. } in reads {
        writer.write(&TraceRead {
            file: path,
            file_length: FILE_BYTES,
            offset: 0,
            length: FILE_BYTES,
        })?;
    }
    Ok(std::mem::take(writer.get_mut()))
}

/// Files are read whole and are of one size, so this is LRU by pages too.
fn lru_hit_bytes(reads: &[Read], capacity_bytes: u64) -> f64 {
    let (mut last_use, mut by_age, mut hits) = (HashMap::new(), BTreeMap::new(), 0);
    for (now, Read { path, .. }) in reads.iter().enumerate() {
        hits +=
            u64::from(last_use.insert(path, now).and_then(|then| by_age.remove(&then)).is_some());
        by_age.insert(now, path);
        if by_age.len() as u64 > capacity_bytes / FILE_BYTES {
            by_age.pop_first().and_then(|(_, oldest)| last_use.remove(oldest));
        }
    }
    (hits * FILE_BYTES) as f64
}

/// The reads that the advice lets into the cache. Quotas are left to the cache's own capacity.
fn allowed<'a>(reads: &'a [Read], advice: &Advice) -> Outcome<Vec<&'a Read>> {
    let rules = RuleSet::new(&advice.to_document(&RuleSet::default()), |_| None)?;
    let allows = |read: &&Read| match rules.decide(&read.path) {
        Decision::Pass => false,
        Decision::Cache(_) => true,
        Decision::IfNewest(_, keep) => {
            let day = Location::guess(folder_of(&read.path)).partition.strip_prefix("day=");
            // A staging run is its table's newest partition while it is read.
            day.and_then(|day| day.parse::<u32>().ok())
                .is_none_or(|day| read.today - day < keep.partitions)
        }
    };
    Ok(reads.iter().filter(allows).collect())
}

pub fn run(program: &str) -> Outcome {
    let (first, second) = (week(0), week(1));
    let total = (second.len() as u64 * FILE_BYTES) as f64;
    let mut log = Vec::new();
    first.iter().try_for_each(|read| audit_log::record(&mut log, "open", &read.path))?;
    let mut audit = AuditLog::new(None, RuleSet::default());
    audit.read(&log[..])?;
    println!(
        "{:.0} GiB read in the second week; hits (disk writes) in percent of that",
        total / (1 << 30) as f64
    );
    println!(
        "| Capacity | LRU | Default admission | Advised, shadow cache | predicted | Advised, audit log | predicted |"
    );
    println!("|---|---|---|---|---|---|---|");
    for gib in [1, 2, 4, 8, 16] {
        let capacity = gib * 1024 * MIB;
        let show = |hit: f64, written: f64| {
            print!(" {:.1} ({:.0}) |", 100.0 * hit / total, 100.0 * written / total)
        };
        print!("| {gib} GiB |");
        let lru = lru_hit_bytes(&second, capacity);
        show(lru, total - lru);
        let default = replay(program, &trace(&second)?, capacity)?;
        show(default.hit_bytes, default.written_bytes);
        let live: Advice = serde_json::from_value(advise(program, &trace(&first)?, capacity)?)?;
        for advice in [live, audit.advise(capacity, None, |_| FILE_BYTES)] {
            let advised = replay(program, &trace(allowed(&second, &advice)?)?, capacity)?;
            show(advised.hit_bytes, advised.written_bytes);
            print!(" {:.1} |", 100.0 * advice.predicted_hit_rate);
        }
        println!();
    }
    Ok(())
}
