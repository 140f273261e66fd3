use std::io::{self, BufWriter, Write};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use ringcache_client::Entry;

use crate::connect::{ClientArgs, about};
use crate::output::{entry_json, permissions, printable, time};
use crate::walk::list;

#[derive(clap::Args)]
pub struct Args {
    /// Absolute under the first origin, or a full URI
    #[arg(default_value = "/")]
    path: String,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    client: ClientArgs,
}

pub fn run(args: Args) -> Result<()> {
    args.client.run(async |client| {
        let top = client.stat(&args.path).await.map_err(about(&args.path))?;
        let mut entries = if top.is_directory {
            list(&client, &args.path).left_stream()
        } else {
            stream::iter([Ok(top)]).right_stream()
        };
        let mut out = BufWriter::new(io::stdout().lock());
        let mut first = true;
        while let Some(entry) = entries.try_next().await.map_err(about(&args.path))? {
            if args.json {
                write!(out, "{}\n  {}", if first { '[' } else { ',' }, entry_json(&entry))?;
            } else {
                writeln!(out, "{}", printable(&line(&entry)))?;
            }
            first = false;
        }
        if args.json {
            writeln!(out, "{}", if first { "[]" } else { "\n]" })?;
        }
        Ok(out.flush()?)
    })
}

fn line(entry: &Entry) -> String {
    let Entry { owner, group, length, name, .. } = entry;
    let (permissions, modified) = (permissions(entry), time(entry.modified_ms));
    format!("{permissions} {owner:10} {group:10} {length:>13} {modified} {name}")
}
