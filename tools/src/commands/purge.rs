use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;

use crate::connect::{QueryArgs, about};
use crate::output::{print_json, printable, size};

/// The reply comes once the bytes are overwritten, and there may be terabytes of them.
const TIMEOUT: Duration = Duration::from_secs(6 * 3600);

#[derive(clap::Args)]
pub struct Args {
    /// A file or a tree; it need not exist at the origin any more
    path: String,
    #[command(flatten)]
    query: QueryArgs,
}

pub fn run(Args { path, query: QueryArgs { json, client } }: Args) -> Result<()> {
    let progress = crate::progress::waiting("purging");
    let client = client.with_default_timeout(TIMEOUT);
    let purged = client.run(async |client| client.purge(&path).await.map_err(about(&path)))?;
    drop(progress);
    let details = purged.details;
    let matched = purged.disk_bytes + purged.memory_bytes + details.l2_objects > 0;
    if json {
        return print_json(&serde_json::json!({
            "matched": matched,
            "disk_bytes": purged.disk_bytes,
            "memory_bytes": purged.memory_bytes,
            "l2_objects": details.l2_objects,
            "warnings": details.warnings,
        }));
    }
    let (disk, memory) = (size(purged.disk_bytes), size(purged.memory_bytes));
    let rest = match details.l2_objects {
        _ if !matched => format!(": nothing that is cached matches {}", printable(&path)),
        0 => String::new(),
        1 => ", and 1 page from L2".into(),
        pages => format!(", and {pages} pages from L2"),
    };
    writeln!(io::stdout(), "purged {disk} from disk and {memory} from memory{rest}")?;
    for warning in &details.warnings {
        writeln!(io::stderr(), "ringcache: warning: {}", printable(warning))?;
    }
    Ok(())
}
