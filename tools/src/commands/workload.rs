//! Writes a made-up trace of a data lake's reads, for `replay` and `advise`.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use bytesize::ByteSize;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ringcache_rules::lake::{Lake, Shape};
use ringcache_rules::trace::TraceWriter;

use crate::exit::usage;

const MAX_CAPACITY: ByteSize = ByteSize::tib(128);

#[derive(clap::Args)]
pub struct Args {
    /// The kind of reads
    #[arg(default_value = "mix", value_parser = shapes(), ignore_case = true)]
    shape: Shape,
    /// The cache that the tables are sized for
    #[arg(long, value_name = "SIZE")]
    capacity: ByteSize,
    /// How many days to write
    #[arg(long, default_value_t = 14, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    days: u32,
    /// The same seed gives the same trace
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

fn shapes() -> impl TypedValueParser<Value = Shape> {
    PossibleValuesParser::new(Shape::ALL.map(|(name, _)| name)).map(|given| {
        let found = Shape::ALL.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(&given));
        found.expect("a possible value").1
    })
}

pub fn run(Args { shape, capacity, days, seed }: Args) -> Result<()> {
    if capacity > MAX_CAPACITY {
        return Err(usage(format!("--capacity is {capacity}: use at most {MAX_CAPACITY}")));
    }
    let mut trace = TraceWriter::new(BufWriter::new(io::stdout().lock()))?;
    let mut lake = Lake::new(shape, capacity.0, seed);
    (0..days).try_for_each(|_| lake.day(|read| trace.write(read)))?;
    Ok(trace.get_mut().flush()?)
}
