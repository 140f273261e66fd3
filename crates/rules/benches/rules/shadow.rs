//! The shadow cache's accuracy, and what it costs.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ringcache_rules::partition::{Location, folder_of};
use ringcache_rules::shadow::{Config, Feed, File, SIZES, Served, Shadow, Tap};

use crate::replay::{advise, replay};
use crate::{MIB, Outcome};

pub const ROWS: [(&str, u64); 6] = [
    ("arc-oltp", 2000),
    ("arc-oltp", 10_000),
    ("arc-p3", 32_768),
    ("arc-p3", 131_072),
    ("facebook-2010", 10_000),
    ("facebook-2010", 50_000),
];

fn new(capacity_bytes: u64) -> (Feed, Shadow) {
    let config =
        Config { capacity_bytes, page_bytes: MIB as u32, window: Duration::from_hours(24) };
    (Feed::new(config), Shadow::new(config))
}

fn open(path: &str, length: u64) -> Arc<Tap> {
    Tap::new(File {
        path,
        location: Location::guess(folder_of(path)),
        length,
        version: 0,
        user: "",
    })
}

pub fn against_replay(program: &str, traces: &Path) -> Outcome {
    println!(
        "| Trace | Capacity | Half: shadow | replay | Twice: shadow | replay |\n|---|---|---|---|---|---|"
    );
    let mut worst = 0f64;
    for (name, mib) in ROWS {
        let trace =
            Command::new("xzcat").arg(traces.join(format!("{name}.csv.xz"))).output()?.stdout;
        let report = advise(program, &trace, mib * MIB)?;
        print!("| {name} | {mib} MiB |");
        for size in (0..SIZES.len()).filter(|size| [0.5, 2.0].contains(&SIZES[*size])) {
            let full = replay(program, &trace, ((mib * MIB) as f64 * SIZES[size]) as u64)?;
            let rates = [
                report["predictions"][size]["byte_hit_rate"].as_f64().ok_or("no prediction")?,
                full.hit_bytes / full.requested_bytes,
            ];
            let [predicted, actual] = rates.map(|rate| rate * 100.0);
            worst = worst.max((predicted - actual).abs());
            print!(" {predicted:.1} | {actual:.1} |");
        }
        println!();
    }
    println!("largest difference: {worst:.1} points");
    Ok(())
}

pub fn cost() -> Outcome {
    const READS: u32 = 10_000_000;
    let mut random = fastrand::Rng::with_seed(6);
    for (name, capacity) in [("4 GiB", 4096 * MIB), ("2 TiB", (2 << 20) * MIB)] {
        let (feed, mut shadow) = new(capacity);
        let (tap, mut draining) = (open("/t/f", capacity), Duration::ZERO);
        let began = Instant::now();
        for read in 1..=READS {
            let start = random.u64(..capacity / 4096) * 4096;
            feed.read(0, &tap, start..start + 4096, Served::Hit);
            // As often as a server would at 400,000 reads a second.
            if read % 40_000 == 0 {
                let began = Instant::now();
                feed.drain(&mut shadow);
                draining += began.elapsed();
            }
        }
        let (reading, draining) = ((began.elapsed() - draining) / READS, draining / READS);
        println!(
            "{name} cache, random 4 KiB reads: {reading:?} in the read, {draining:?} behind it without simulations"
        );
    }

    // Long names, deep partitions, small files and full shards, through every step of the window.
    let (feed, mut shadow) = new(64 * 1024 * MIB);
    let padding = "x".repeat(490);
    for read in 0..4_000_000 {
        let (table, day) = (random.u32(..2040), random.u32(..5000));
        let path = format!("/{padding}/d.db/t{table}/day={day}/{}", random.u32(..3));
        feed.read(read, &open(&path, MIB), 0..MIB, Served::Miss);
        if read % 20_000 == 0 {
            feed.drain(&mut shadow);
            shadow.advance(Duration::from_secs(read as u64 / 25));
        }
    }
    let tables = shadow.report().tables.len();
    println!(
        "peak memory with {tables} tables, without simulations: {:.0} MiB",
        crate::peak_memory_mib()?
    );
    Ok(())
}
