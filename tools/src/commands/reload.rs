use std::io::{self, Write};

use anyhow::{Context, Result};
use ringcache_protocol::status::Reloaded;

use crate::connect::QueryArgs;
use crate::output::{print_json, printable, warn};

pub fn run(QueryArgs { json, client }: QueryArgs) -> Result<()> {
    let answer = client.run(async |client| client.reload_json().await.context("not reloaded"))?;
    let reloaded: Reloaded = serde_json::from_str(&answer)?;
    if json {
        return print_json(&reloaded);
    }
    let applied =
        if reloaded.applied.is_empty() { "nothing".into() } else { reloaded.applied.join(", ") };
    writeln!(io::stdout(), "applied {}", printable(&applied))?;
    if !reloaded.needs_restart.is_empty() {
        warn(&format!("these take a restart: {}", reloaded.needs_restart.join(", ")));
    }
    Ok(())
}
