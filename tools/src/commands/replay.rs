//! Plays a trace through the engine's own admission and eviction, with no cache disk and no origin.

use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use ringcache_engine::{Config, DiskConfig, File, FileId};
use ringcache_engine::{Model, Tally};
use ringcache_rules::trace::TraceReader;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::exit::usage;
use crate::output::{print_fields, print_json, size};
use crate::progress;

/// Memory is this fraction of the capacity.
const MEMORY_DIVISOR: u64 = 50;
const MIN_CAPACITY: ByteSize = ByteSize::mib(33);
const MAX_CAPACITY: ByteSize = ByteSize::tib(128);
/// Every page of a read is played, so a mistyped length would otherwise take hours.
const MAX_READ: ByteSize = ByteSize::tib(16);

#[derive(clap::Args)]
pub struct Args {
    /// CSV with the columns file, file_length, offset and length, plain or gzip; - is standard input
    trace: PathBuf,
    /// Memory and disk together, 2% of it memory
    #[arg(long, value_name = "SIZE")]
    capacity: ByteSize,
    /// 128KiB, 256KiB, 512KiB, 1MiB or 2MiB
    #[arg(long, value_name = "SIZE", default_value = "1MiB")]
    page_size: ByteSize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<()> {
    let mut model = args.model()?;
    let reads = progress::open(&args.trace)
        .map_err(Into::into)
        .and_then(|input| play(input, &mut model))
        .with_context(|| format!("cannot replay {}", args.trace.display()))?;
    report(&args, reads, model.tally())
}

impl Args {
    fn model(&self) -> Result<Model> {
        if !(MIN_CAPACITY..=MAX_CAPACITY).contains(&self.capacity) {
            let capacity = self.capacity;
            return Err(usage(format!(
                "--capacity is {capacity}: use {MIN_CAPACITY} to {MAX_CAPACITY}"
            )));
        }
        let memory_bytes = self.capacity.0 / MEMORY_DIVISOR;
        let disk = DiskConfig { directory: PathBuf::new(), bytes: self.capacity.0 - memory_bytes };
        let mut config = Config::new(vec![disk]);
        (config.memory_bytes, config.page_bytes) = (memory_bytes, self.page_size.0 as usize);
        Model::new(&config).map_err(usage)
    }
}

/// Returns the number of reads.
fn play(input: impl Read + Send, model: &mut Model) -> Result<u64> {
    let mut trace = TraceReader::new(input)?;
    let mut last: Option<File> = None;
    let mut reads = 0;
    while let Some(read) = trace.next_read()? {
        let range = read.range();
        if read.file_length > model.max_file_bytes() {
            let most = size(model.max_file_bytes());
            return Err(trace.refuse(format!("file_length is over the limit of {most}")).into());
        }
        if range.end - range.start > MAX_READ.0 {
            return Err(trace.refuse(format!("length is over the limit of {MAX_READ}")).into());
        }
        // A new length under the same name is a new version of the file.
        let id = FileId(xxh3_128_with_seed(read.file.as_bytes(), read.file_length).to_le_bytes());
        let file = last.filter(|file| file.id == id).unwrap_or_else(|| model.open(id, read.file));
        model.read(&file, read.file_length, range);
        last = Some(file);
        reads += 1;
    }
    Ok(reads)
}

fn report(args: &Args, reads: u64, tally: Tally) -> Result<()> {
    if args.json {
        return print_json(&serde_json::json!({
            "capacity_bytes": args.capacity.0,
            "reads": reads,
            "requested_bytes": tally.requested_bytes,
            "byte_hit_rate": tally.byte_hit_rate(),
            "memory_hit_bytes": tally.memory_hit_bytes,
            "disk_hit_bytes": tally.disk_hit_bytes,
            "origin_bytes": tally.origin_bytes,
            "disk_written_bytes": tally.disk_written_bytes,
            "copied_bytes": tally.copied_bytes,
        }));
    }
    let share = |bytes: u64| {
        let percent = 100.0 * bytes as f64 / tally.requested_bytes.max(1) as f64;
        format!("{} ({percent:.1}% of requested)", size(bytes))
    };
    print_fields(&[
        ("capacity", size(args.capacity.0)),
        ("requested", format!("{} in {reads} reads", size(tally.requested_bytes))),
        ("byte hit rate", format!("{:.1}%", 100.0 * tally.byte_hit_rate())),
        ("from memory", share(tally.memory_hit_bytes)),
        ("from disk", share(tally.disk_hit_bytes)),
        ("fetched from origin", share(tally.origin_bytes)),
        ("written to disk", share(tally.disk_written_bytes)),
    ])
}
