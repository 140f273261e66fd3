//! The policy beside LRU: on the made-up lake, and on public traces.

use std::path::Path;
use std::process::Command;

use ringcache_rules::lake::Shape;
use ringcache_rules::trace::TraceReader;

use crate::Outcome;
use crate::reference::{Cache, Days, Figures, Lru, Ours};
use crate::shadow::ROWS;

const SEEDS: u64 = 3;

pub fn lake(capacity_mib: u64) -> Outcome {
    println!("| Shape | Hits | LRU | After a restart | Origin | LRU | Written | LRU |");
    println!("|---|---|---|---|---|---|---|---|");
    let capacity_bytes = capacity_mib << 20;
    let days = |shape| (1..=SEEDS).map(move |seed| Days { shape, capacity_bytes, seed, count: 15 });
    for (name, shape) in Shape::ALL {
        let row = |days: Days| {
            let ours = |restart| days.play(Ours::new(capacity_bytes), |_| false, restart);
            columns(ours(None), days.play(Lru::new(capacity_bytes), |_| false, None), ours(Some(8)))
        };
        print_mean(name, &days(shape).map(row).collect::<Vec<_>>());
    }
    let ruled: f64 = days(Shape::Mix).map(Days::best_rules).sum();
    println!("\nThe mix under the best rules: {:.1}", ruled / SEEDS as f64);
    Ok(())
}

pub fn traces(folder: &Path) -> Outcome {
    println!("| Trace | Hits | LRU | After a restart | Origin | LRU | Written | LRU |");
    println!("|---|---|---|---|---|---|---|---|");
    let mut rows = Vec::new();
    for (name, capacity_mib) in ROWS {
        let trace =
            Command::new("xzcat").arg(folder.join(format!("{name}.csv.xz"))).output()?.stdout;
        let (bytes, middle) = (capacity_mib << 20, trace.split(|it| *it == b'\n').count() / 2);
        let ours = |restart| play(&trace, Ours::new(bytes), restart);
        rows.push(columns(ours(0)?, play(&trace, Lru::new(bytes), 0)?, ours(middle)?));
        print_mean(&format!("{name}, {capacity_mib} MiB"), &rows[rows.len() - 1..]);
    }
    print_mean("Mean", &rows);
    Ok(())
}

fn play(trace: &[u8], mut cache: impl Cache, restart_row: usize) -> Outcome<Figures> {
    let (mut reader, mut rows) = (TraceReader::new(trace)?, 0);
    while let Some(read) = reader.next_read()? {
        rows += 1;
        if rows == restart_row {
            cache.restart();
        }
        cache.read(&read);
    }
    Ok(cache.figures())
}

fn columns(ours: Figures, lru: Figures, restarted: Figures) -> [f64; 7] {
    let all =
        [ours.hit, lru.hit, restarted.hit, ours.origin, lru.origin, ours.written, lru.written];
    all.map(|bytes| ours.percent(bytes))
}

fn print_mean(name: &str, rows: &[[f64; 7]]) {
    let mean = |column: usize| rows.iter().map(|row| row[column]).sum::<f64>() / rows.len() as f64;
    println!("| {name} |{}", String::from_iter((0..7).map(|it| format!(" {:.1} |", mean(it)))));
}
