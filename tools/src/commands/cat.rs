use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

use anyhow::{Context, Result};
use bytesize::ByteSize;

use crate::connect::{ClientArgs, about};

#[derive(clap::Args)]
pub struct Args {
    /// Absolute under the first origin, or a full URI
    path: String,
    /// Start here; at or past the end of the file, nothing is written
    #[arg(long, value_name = "SIZE", default_value = "0")]
    offset: ByteSize,
    /// Write at most this much [default: to the end]
    #[arg(long, value_name = "SIZE")]
    length: Option<ByteSize>,
    #[command(flatten)]
    client: ClientArgs,
}

pub fn run(args: Args) -> Result<()> {
    // `Stdout` would search the bytes for line ends.
    let mut out = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    args.client.run(async |client| {
        let file = client.open(&args.path).await.map_err(about(&args.path))?;
        let mut chunks = file.chunks(args.offset.0, args.length.map_or(u64::MAX, |size| size.0));
        while let Some(chunk) = chunks.next().await.map_err(about(&args.path))? {
            out.write_all(chunk).context("cannot write to standard output")?;
        }
        Ok(())
    })
}
