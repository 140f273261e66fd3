//! Restart time and index memory in the worst case: every entry is a small file of its own.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use ringcache_engine::{Config, DiskConfig, Engine, File, FileId, Keep, Lookup, Store};
use xxhash_rust::xxh3::xxh3_128;

const FILES_PER_FOLDER: u64 = 100;
const SAMPLED_READS: u64 = 1000;
/// A header and one block, and a share of the summaries and spare regions.
const DISK_BYTES_PER_ENTRY: u64 = 9 << 10;

/// Fills a volume with small files, then starts the engine on it in new processes
#[derive(Parser)]
struct Args {
    /// Where the volume goes. It is kept, and filled only once
    #[arg(long)]
    dir: PathBuf,
    #[arg(long, default_value_t = 1_000_000)]
    entries: u64,
    #[arg(long, default_value_t = 5)]
    restarts: usize,
    /// Start once, and print the figures
    #[arg(long, hide = true)]
    once: bool,
}

struct Start {
    micros: u64,
    pages: u64,
    index_bytes: u64,
    resident_bytes: u64,
}

fn main() -> Result<()> {
    let args = Args::parse();
    if args.once {
        return start(&args);
    }
    std::fs::create_dir_all(&args.dir)?;
    let volume = args.dir.join(args.entries.to_string());
    if start_apart(&volume, args.entries)?.pages != args.entries {
        fill(&volume, args.entries)?;
    }
    // The second start of an empty volume does all that a full one's does, but for the entries.
    let empty = tempfile::tempdir_in(&args.dir)?;
    start_apart(empty.path(), args.entries)?;
    let baseline = start_apart(empty.path(), args.entries)?;
    for _ in 0..args.restarts {
        let start = start_apart(&volume, args.entries)?;
        ensure!(start.pages == args.entries, "{} of {} pages were kept", start.pages, args.entries);
        let each = |bytes: u64| bytes as f64 / args.entries as f64;
        println!(
            "{} entries: ready in {:.0} ms; bytes an entry: {:.1} by the engine, {:.1} resident",
            args.entries,
            start.micros as f64 / 1e3,
            each(start.index_bytes),
            each(start.resident_bytes.saturating_sub(baseline.resident_bytes)),
        );
    }
    Ok(())
}

fn open(directory: &Path, entries: u64) -> Result<Engine> {
    let bytes = entries * DISK_BYTES_PER_ENTRY + (32 << 20);
    let mut config = Config::new(vec![DiskConfig { directory: directory.into(), bytes }]);
    config.memory_bytes = 128 << 20;
    Ok(Engine::open(&config)?)
}

fn file(store: &Store, number: u64) -> File {
    let folder = number / FILES_PER_FOLDER;
    let path = format!(
        "hdfs://lake/warehouse/events.db/table_{}/day={folder}/part-{number}.parquet",
        folder / 365
    );
    store.open(FileId(xxh3_128(path.as_bytes()).to_le_bytes()), &path)
}

fn fill(directory: &Path, entries: u64) -> Result<()> {
    open(directory, entries)?.block_on(async move |core| {
        let store = core.store();
        for number in 0..entries {
            let file = file(store, number);
            let mut page = store.reserve(&file, 0, file.id.0.len(), Keep::Disk).await;
            page.copy_from_slice(&file.id.0);
            store.insert(page);
        }
    });
    Ok(())
}

/// In a process of its own, whose heap holds nothing else.
fn start_apart(directory: &Path, entries: u64) -> Result<Start> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["--once", "--entries", &entries.to_string(), "--dir"]).arg(directory);
    let output = command.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let figures = str::from_utf8(&output.stdout)?.split_whitespace().map(str::parse);
    let [micros, pages, index_bytes, resident_bytes] = figures.collect::<Result<Vec<_>, _>>()?[..]
    else {
        anyhow::bail!("expected four figures");
    };
    Ok(Start { micros, pages, index_bytes, resident_bytes })
}

fn start(&Args { ref dir, entries, .. }: &Args) -> Result<()> {
    let began = Instant::now();
    let engine = open(dir, entries)?;
    let (micros, resident_bytes) = (began.elapsed().as_micros(), resident_bytes()?);
    let stats = engine.store().stats();
    let pages = stats.disks[0].pages;
    ensure!(pages < entries || serves_a_sample(&engine, entries), "a recovered page was no hit");
    println!("{micros} {pages} {} {resident_bytes}", stats.index_bytes);
    Ok(())
}

fn serves_a_sample(engine: &Engine, entries: u64) -> bool {
    engine.block_on(async move |core| {
        let share = core.store().user_share();
        for number in (0..entries).step_by(entries.div_ceil(SAMPLED_READS).max(1) as usize) {
            let file = file(core.store(), number);
            match core.read(&share, &file, 0, 0..file.id.0.len()).await {
                Lookup::Hit(bytes, _) if *bytes == file.id.0 => {}
                _ => return false,
            }
        }
        true
    })
}

fn resident_bytes() -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line =
        status.lines().find_map(|line| line.strip_prefix("RssAnon:")).context("no RssAnon")?;
    Ok(line.trim_end_matches("kB").trim().parse::<u64>()? << 10)
}
