//! The `ringcache` command. The subcommands are in `commands`; beside it is what they share.
//!
//! | Module | Job |
//! |---|---|
//! | `connect`, `nodes` | Connection flags; asking every node of a cluster |
//! | `targets`, `walk`, `rules` | Globs and tables' names; listing a tree; loading a rule set |
//! | `output`, `progress`, `exit` | Results and logs; progress bars; exit statuses |

mod commands;
mod connect;
mod exit;
mod nodes;
mod output;
mod progress;
mod rules;
mod targets;
mod walk;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// An NVMe read cache for HDFS
#[derive(Parser)]
#[command(name = "ringcache", version)]
enum Command {
    /// Run a cache node
    Serve(Box<ringcache_server::ServeArgs>),
    /// Serve some files, read them cold, warm and after a restart, and report
    Demo(commands::demo::Args),
    /// Write a file's bytes to standard output
    Cat(commands::cat::Args),
    /// List a directory
    Ls(commands::ls::Args),
    /// Describe a file or a directory
    Stat(commands::stat::Args),
    /// Describe a cache node, or its cluster
    Status(connect::QueryArgs),
    /// Watch the traffic, disks and tables of a cache node, or of its cluster
    Top(commands::top::Args),
    /// Say how much of a table is cached, why the rest was missed, and what to do
    Why(commands::why::Args),
    /// Check the host, disks, origins and configuration that `serve` would use, and give fixes
    Doctor(Box<commands::doctor::Args>),
    /// Have a node apply its configuration file
    Reload(connect::QueryArgs),
    /// Load files, trees or tables onto the cache's disks
    Warm(commands::warm::Args),
    /// Erase files, trees or tables from the cache
    Purge(commands::purge::Args),
    /// Take a node out of its cluster, once the others have loaded what it holds
    Drain(commands::drain::Args),
    /// Show the origin as a read-only file system, until a signal unmounts it
    Mount(commands::mount::Args),
    /// Check, explain, store and show rule sets
    #[command(subcommand)]
    Rules(commands::rules::Command),
    /// Rank tables and write a rule set, from a running node or an HDFS audit log
    Advise(commands::advise::Args),
    /// Follow HDFS edit logs, and tell servers and other watchers what changed
    Tail(commands::tail::Args),
    /// Print the changes under some paths as JSON lines
    Watch(commands::watch::Args),
    /// Make a token or an S3 key for a user, add it to a credentials file, and print it; or revoke one
    Token(commands::token::Args),
    /// Play a trace through the cache's policy, with no disk and no origin
    Replay(commands::replay::Args),
    /// Write a made-up trace of a data lake's reads
    Workload(commands::workload::Args),
    /// Check every page of a stopped cache directory, and report what is in it
    Verify(commands::verify::Args),
    /// Measure a disk or a running node
    #[command(subcommand)]
    Bench(commands::bench::Command),
    /// Print a script that completes these commands in a shell
    Completions(commands::completions::Args),
}

fn main() -> ExitCode {
    let command = Command::parse();
    match &command {
        // Its format may be in the configuration file.
        Command::Serve(_) => {}
        Command::Tail(args) => output::start_logging(args.log_format),
        _ => output::start_logging(None),
    }
    exit::report(match command {
        Command::Serve(args) => commands::serve::run(*args),
        Command::Demo(args) => commands::demo::run(args),
        Command::Cat(args) => commands::cat::run(args),
        Command::Ls(args) => commands::ls::run(args),
        Command::Stat(args) => commands::stat::run(args),
        Command::Status(args) => commands::status::run(args),
        Command::Top(args) => commands::top::run(args),
        Command::Why(args) => commands::why::run(args),
        Command::Doctor(args) => commands::doctor::run(*args),
        Command::Reload(args) => commands::reload::run(args),
        Command::Warm(args) => commands::warm::run(args),
        Command::Purge(args) => commands::purge::run(args),
        Command::Mount(args) => commands::mount::run(args),
        Command::Drain(args) => commands::drain::run(args),
        Command::Rules(command) => commands::rules::run(command),
        Command::Advise(args) => commands::advise::run(args),
        Command::Tail(args) => commands::tail::run(args),
        Command::Watch(args) => commands::watch::run(args),
        Command::Token(args) => commands::token::run(args),
        Command::Replay(args) => commands::replay::run(args),
        Command::Workload(args) => commands::workload::run(args),
        Command::Verify(args) => commands::verify::run(args),
        Command::Bench(command) => commands::bench::run(command),
        Command::Completions(args) => commands::completions::run(args, Command::command()),
    })
}
