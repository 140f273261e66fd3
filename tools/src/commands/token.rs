use std::io::{self, Write};

use anyhow::Result;
use ringcache_auth::{RevokeArgs, TokenArgs};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
#[command(disable_help_subcommand = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    new: Option<TokenArgs>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Delete tokens and S3 keys from a credentials file
    Revoke(RevokeArgs),
}

pub fn run(args: Args) -> Result<()> {
    let output = match (args.command, args.new) {
        (Some(Command::Revoke(args)), _) => args.revoke().map(|lines| lines.join("\n")),
        (None, new) => new.expect("clap to demand a user").issue(),
    };
    Ok(writeln!(io::stdout(), "{}", output.map_err(anyhow::Error::msg)?)?)
}
