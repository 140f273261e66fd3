//! Plays a trace through the engine's own admission and eviction, with no cache disk and no origin.

use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use ringcache_engine::Tally;
use ringcache_rules::replay::Replay;
use ringcache_rules::trace::TraceReader;

use crate::exit::usage;
use crate::output::{print_fields, print_json, size};
use crate::progress;

const MIN_CAPACITY: ByteSize = ByteSize::mib(33);
const MAX_CAPACITY: ByteSize = ByteSize::tib(128);
/// Every page of a read is played, so a mistyped length would otherwise take hours.
const MAX_READ: ByteSize = ByteSize::tib(16);

#[derive(clap::Args)]
pub struct Args {
    /// CSV with the columns file, file_length, offset and length, plain or gzip; - is standard input
    trace: PathBuf,
    /// Memory and disk together
    #[arg(long, value_name = "SIZE")]
    capacity: ByteSize,
    /// The part of the capacity that is pages in memory [default: 2%]
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// 128KiB, 256KiB, 512KiB, 1MiB or 2MiB
    #[arg(long, value_name = "SIZE", default_value = "1MiB")]
    page_size: ByteSize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<()> {
    let mut replay = args.replay()?;
    let reads = progress::open(&args.trace)
        .map_err(Into::into)
        .and_then(|input| play(input, &mut replay))
        .with_context(|| format!("cannot replay {}", args.trace.display()))?;
    report(&args, reads, replay.model.tally())
}

impl Args {
    fn replay(&self) -> Result<Replay> {
        if !(MIN_CAPACITY..=MAX_CAPACITY).contains(&self.capacity) {
            let capacity = self.capacity;
            return Err(usage(format!(
                "--capacity is {capacity}: use {MIN_CAPACITY} to {MAX_CAPACITY}"
            )));
        }
        let mut config = Replay::config(self.capacity.0, self.memory.map(|it| it.0));
        config.page_bytes = self.page_size.0 as usize;
        Replay::new(&config).map_err(usage)
    }
}

/// Returns the number of reads.
fn play(input: impl Read + Send, replay: &mut Replay) -> Result<u64> {
    let mut trace = TraceReader::new(input)?;
    let mut reads = 0;
    while let Some(read) = trace.next_read()? {
        let range = read.range();
        if read.file_length > replay.model.max_file_bytes() {
            let most = size(replay.model.max_file_bytes());
            return Err(trace.refuse(format!("file_length is over the limit of {most}")).into());
        }
        if range.end - range.start > MAX_READ.0 {
            return Err(trace.refuse(format!("length is over the limit of {MAX_READ}")).into());
        }
        replay.read(&read);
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
