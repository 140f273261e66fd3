use std::io::{self, Write};

use anyhow::Result;
use ringcache_access::TokenArgs;

pub fn run(args: TokenArgs) -> Result<()> {
    let secret = args.issue().map_err(anyhow::Error::msg)?;
    Ok(writeln!(io::stdout(), "{secret}")?)
}
