use std::io::{self, Write};

use anyhow::Result;

use crate::connect::{ClientArgs, about};
use crate::output::size;

#[derive(clap::Args)]
pub struct Args {
    /// A file or a tree; it need not exist at the origin any more
    path: String,
    #[command(flatten)]
    client: ClientArgs,
}

pub fn run(args: Args) -> Result<()> {
    let progress = crate::progress::waiting("purging");
    let purged = args
        .client
        .run(async |client| client.purge(&args.path).await.map_err(about(&args.path)))?;
    drop(progress);
    let (disk, memory) = (size(purged.disk_bytes), size(purged.memory_bytes));
    Ok(writeln!(io::stdout(), "purged {disk} from disk and {memory} from memory")?)
}
