//! What a disk can do with no cache in the way, through each of three I/O interfaces.

mod engines;
mod scratch;

use std::num::NonZero;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use clap::ValueEnum;

use self::engines::{Job, Op};
use super::load::{Load, count, spread};
use super::report::Report;
use crate::exit::usage;

#[derive(clap::Args)]
pub struct Args {
    /// A directory on the disk. The benchmark uses only a nameless file of its own there
    #[arg(long)]
    dir: PathBuf,
    /// The size of that file
    #[arg(long, default_value = "1GiB")]
    size: ByteSize,
    #[command(flatten)]
    load: Load,
    /// The interface to use [default: all, side by side]
    #[arg(long)]
    io: Option<Io>,
    #[arg(long, default_value = "read")]
    op: Op,
    /// Rings, each with a thread [default: one for each core]; pread takes --depth threads
    #[arg(long, value_name = "N", value_parser = count())]
    threads: Option<usize>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Io {
    Uring,
    TokioUring,
    Pread,
}

pub fn run(args: Args) -> Result<()> {
    let load = &args.load;
    if !load.block.is_multiple_of(scratch::ALIGNMENT_BYTES) {
        return Err(usage("direct I/O needs a --block that is a multiple of 4KiB (not 4KB)"));
    }
    let blocks = load.blocks_in("--size", args.size.0)?;
    let interfaces = interfaces(args.io)?;
    let file = scratch::file(&args.dir, blocks * load.block)
        .with_context(|| format!("cannot make a scratch file in {}", args.dir.display()))?;
    let job = Job { file, op: args.op, block: load.block, blocks };
    let rings =
        args.threads.unwrap_or(std::thread::available_parallelism().map_or(1, NonZero::get));

    let measure = |io| {
        let (threads, engine): (_, fn(_, _, _) -> _) = match io {
            Io::Uring => (rings, engines::uring),
            Io::TokioUring => (rings, engines::tokio_uring),
            Io::Pread => (load.depth, engines::pread),
        };
        let mut buffers = scratch::buffers(load.depth, load.block as usize).into_iter();
        let shares =
            spread(load.depth, threads).map(|depth| buffers.by_ref().take(depth).collect());
        let name = format!("{} {}", name(io), name(args.op));
        let measurement = load
            .measure(shares, |buffers, deadline| Ok(engine(&job, buffers, deadline)?))
            .with_context(|| format!("{name} failed in {}", args.dir.display()))?;
        Ok(Report::new(name, load, &measurement)?.with("threads", threads.min(load.depth)))
    };
    let mut reports = interfaces.into_iter().map(measure).collect::<Result<Vec<_>>>()?;
    reports.remove(0).print(load, &reports)
}

fn interfaces(chosen: Option<Io>) -> Result<Vec<Io>> {
    match (chosen, io_uring::IoUring::new(1)) {
        (Some(io @ Io::Pread), _) | (Some(io), Ok(_)) => Ok(vec![io]),
        (Some(_), Err(error)) => Err(error).context("io_uring is unavailable; try --io pread"),
        (None, Ok(_)) => Ok(Io::value_variants().into()),
        (None, Err(error)) => {
            tracing::warn!("io_uring is unavailable ({error}): measuring only pread");
            Ok(vec![Io::Pread])
        }
    }
}

fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is hidden").get_name().into()
}
